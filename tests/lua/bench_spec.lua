local bench = require("keyrail.bench")
local decode = require("keyrail.json").decode

-- A suite that keeps what it prints.
local function suite_with(...)
    local suite, printed = bench.suite("test", {...}), {}
    suite.output = {
        write = function(_, text) table.insert(printed, text) end,
        flush = function() end,
    }
    return suite, printed
end

-- A contender whose runs take a stated time, so that nothing here depends on a clock.
local function add_costing(row, label, seconds, turns)
    return row:add_timed(label, function(count)
        table.insert(turns or {}, label)
        return count * seconds
    end)
end

describe("the benchmark harness", function()
    it("takes the ratio against the fastest peer", function()
        local suite, printed = suite_with()
        local row = suite:row("three", {target = 2}, function(row)
            add_costing(row, "ours", 1e-6)
            add_costing(row, "slow", 9e-6).peer = true
            add_costing(row, "fast", 3e-6).peer = true
            add_costing(row, "bystander", 1e-9)
        end)
        assert.near(3, row.ratio, 1e-6)
        assert.matches("3.00x, target 2x", printed[1], 1, true)
    end)

    it("lets contenders take turns", function()
        local turns = {}
        suite_with():row("two", function(row)
            add_costing(row, "a", 1e-3, turns)
            add_costing(row, "b", 1e-3, turns)
        end)
        assert.matches("abbaabbaabbaab$", table.concat(turns))
    end)

    it("times nothing whose result is wrong, and still cleans up", function()
        local suite, runs, cleaned = suite_with(), 0, false
        local row = suite:row("wrong", function(row)
            row:defer(function() cleaned = true end)
            row:add("ours", function() runs = runs + 1 end, function() return false end)
        end)
        assert.same({"ours gave a wrong result", 1, true, 1}, {row.error, runs, cleaned, suite.errors})
    end)

    it("gives no ratio when a peer is missing, and writes any name as JSON", function()
        local suite, printed = suite_with("--json", "--preset", "moment")
        local row = suite:row('a "name"\n', function(row)
            add_costing(row, "ours", 0.5)
            add_costing(row, "one peer", 1).peer = true
            row:missing("install the other")
        end)
        local written = decode(printed[1])
        assert.is_nil(row.ratio)
        assert.same({'a "name"\n', "install the other"}, {written.name, written.missing})
        assert.same({0.5}, written.series[1].samples)
    end)

    it("runs only rows that hold all the words of a filter", function()
        local suite = suite_with("--filter", "gcm 4", "--filter", "RSA")
        for name, wanted in pairs({["AES-GCM 4 KiB"] = true, ["AES-GCM 1 KiB"] = false, ["rsa sign"] = true}) do
            assert.equal(wanted, suite:row(name, function() end) ~= nil, name)
        end
    end)

    it("refuses unknown arguments", function()
        assert.error_matches(function() suite_with("--fast") end, "unknown argument")
        assert.error_matches(function() suite_with("--preset", "long") end, "unknown preset")
        assert.error_matches(function() suite_with("--filter") end, "needs a value")
    end)
end)
