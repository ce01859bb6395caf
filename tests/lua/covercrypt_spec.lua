local keyrail = require("keyrail")

describe("Covercrypt", function()
    it("opens what a user's policy covers, and follows a rekey once refreshed", function()
        local structure = '{"Level::<": ["Low", "High::+"], "Team": ["Ops", "Dev"]}'
        local master = keyrail.generate("Covercrypt", {structure = structure})
        local user = master:derive("Covercrypt", {access = "Level::High && Team::Ops"})
        local function box(access)
            return master:public():encrypt("text", {access = access, aad = "row 7"})
        end
        local function refused(key, data)
            assert.error_matches(function() key:decrypt(data, {aad = "row 7"}) end, "no access")
        end
        assert.equal("text", user:decrypt(box("Level::Low"), {aad = "row 7"}))
        assert.equal("text", user:decrypt(box("Team::Ops || Team::Dev"), {aad = "row 7"}))
        refused(user, box("Level::Low && Team::Dev"))
        assert.error_matches(function() box("Team::Sales") end, "unknown attribute")

        assert.equal(1, master:manage("rekey", {access = "Team::Ops"}).users)
        refused(user, box("Level::High"))
        user = master:derive("Covercrypt", {refresh = user:export_private("raw")})
        assert.equal("text", user:decrypt(box("Level::High"), {aad = "row 7"}))
    end)
end)
