-- Follows the prelude in the scripts that change an entry.

local HEADER = 49
local CLOCK_SLACK = 1000000

local function grant_of(stored) return string.sub(stored, 18, 41) end
local function deadline_of(stored) return (struct.unpack('>I8', stored, 42)) end
local function is_awaited(lease) return string.sub(lease, HEADER + 1) == 'w' end

local function header(kind, grant, millis)
  return kind .. history .. grant .. struct.pack('>I8', now() + millis * 1000)
end

-- Returns a fill or lease that counts and has not lapsed. One granted in the
-- future, as after the clock was set back, has no known age.
local function live(stored, kind)
  stored = checked(stored, kind, HEADER)
  if stored and deadline_of(stored) > now() and struct.unpack('>I8', stored, 34) <= now() + CLOCK_SLACK then
    return stored
  end
end

-- Returns the variant's lease if it stands under the given grant.
local function standing(variant, grant)
  local lease = live(try('HGET', key, variant .. ':lease'), 'L')
  if lease and grant_of(lease) == grant then return lease end
end
