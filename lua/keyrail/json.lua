-- Reads the JSON that the library writes, and nothing looser. A null becomes nil.
local json = {}

local escapes = {b = "\b", f = "\f", n = "\n", r = "\r", t = "\t"}
local literals = {["true"] = true, ["false"] = false}
local read_value

local function read_string(text, at)
    local pieces = {}
    while true do
        local plain, mark, after = text:match('^([^"\\]*)(["\\])()', at)
        pieces[#pieces + 1] = plain
        if mark == '"' then
            return table.concat(pieces), after
        end
        local code = text:match("^u(%x%x%x%x)", after)
        local escape = text:sub(after, after)
        pieces[#pieces + 1] = code and utf8.char(tonumber(code, 16)) or escapes[escape] or escape
        at = after + (code and 5 or 1)
    end
end

local function read_members(text, at, is_object)
    local members, count = {}, 0
    while true do
        local after = text:match("^%s*[]}]()", at)
        if after then
            return members, after
        end
        count = count + 1
        local key = count
        if is_object then
            key, at = read_value(text, at)
        end
        members[key], at = read_value(text, at)
    end
end

function read_value(text, at)
    local first, after = text:match("^[%s,:]*(.)()", at)
    if first == '"' then
        return read_string(text, after)
    elseif first == "{" or first == "[" then
        return read_members(text, after, first == "{")
    end
    local word, rest = text:match("^([%w.+-]+)()", after - 1)
    return tonumber(word) or literals[word], rest
end

function json.decode(text)
    return (read_value(text, 1))
end

return json
