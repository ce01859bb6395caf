-- Which AEAD seals a 1,500-byte packet faster here?    ./dev run lua5.4 benchmarks/example.lua
local keyrail = require("keyrail")
local suite = require("keyrail.bench").suite("example")
local packet = ("x"):rep(1500)

suite:row("seal a packet", {bytes = #packet}, function(row)
    local gcm, chacha = keyrail.generate("AES-256-GCM"), keyrail.generate("ChaCha20-Poly1305")
    row:add("AES-256-GCM", function() return gcm:encrypt(packet) end, function(box)
        return gcm:decrypt(box) == packet
    end)
    row:peer("ChaCha20-Poly1305", function() return chacha:encrypt(packet) end)
end)
suite:finish()
