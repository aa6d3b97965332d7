#!lua flags=allow-oom

local variant, grant, ttl = unpack(ARGV)

local lease = standing(variant, grant)
if not lease then return reply(0) end
redis.call('HSET', key, variant .. ':lease', header('L', grant, ttl) .. string.sub(lease, HEADER + 1))
outlive(ttl)
return reply(1)
