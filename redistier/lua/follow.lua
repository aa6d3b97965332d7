#!lua flags=allow-oom

local from_epoch, from_seq, limit, extend = ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6]
local GAP = 1

local epoch, seq = head()
local position = id(epoch, seq)
if extend == '1' then redis.call('PEXPIRE', key, keep) end
if epoch ~= from_epoch or from_seq > seq then return reply(GAP, position) end

local due, records = math.min(limit, seq - from_seq), {}
if due > 0 then
  for _, record in ipairs(redis.call('XRANGE', key, id(epoch, from_seq + 1), id(epoch, from_seq + due))) do
    if #record[2] == 2 and current(record[2][1]) then records[#records + 1] = record[2][2] end
  end
  if #records < due then return reply(GAP, position) end
end
return reply(0, position, records)
