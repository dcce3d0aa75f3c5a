-- Sends the requests of a plan in turn, each with a fresh UUID, and checks every reply.
-- The plan is a Lua file written by wrk.py, which also reads what this script prints.

-- luacheck: globals setup init request response done wrong first_wrong
-- luacheck: read globals wrk

local concat, find, format, random = table.concat, string.find, string.format, math.random

local thread, requests, expect, limit
local sent, answered = 0, 0

-- Global, because done() runs in another Lua state and can reach only those.
wrong, first_wrong = 0, ""

local function uuid()
  return format("%08x-%04x-4%03x-%04x-%04x%08x", random(0, 0xffffffff), random(0, 0xffff),
    random(0, 0xfff), random(0x8000, 0xbfff), random(0, 0xffff), random(0, 0xffffffff))
end

local function is_right(status, body)
  for i = 1, #expect do
    if not find(body, expect[i], 1, true) then
      return false
    end
  end
  return status == 200
end

function setup(only_thread)
  thread = only_thread
end

function init(args)
  local plan = dofile(args[1])
  requests, expect, limit = plan.requests, plan.expect, plan.limit
  math.randomseed(plan.seed)
end

-- A request comes cut at the places for its UUID, with its length already counted.
function request()
  sent = sent + 1
  return concat(requests[sent % #requests + 1], uuid())
end

function response(status, _, body)
  if not is_right(status, body or "") then
    wrong = wrong + 1
    if wrong == 1 then
      first_wrong = status .. " " .. (body or ""):sub(1, 300):gsub("%c", " ")
    end
  end
  answered = answered + 1
  if answered == limit then
    -- wrk sleeps out its duration even with no thread left; this line has it interrupted.
    wrk.thread:stop()
    io.write("limit\n")
    io.flush()
  end
end

function done(summary, latency)
  local errors = summary.errors
  io.write(format("result %d %d %d %f %d %d %s\n", summary.requests, summary.duration,
    latency:percentile(99), os.clock(), errors.connect + errors.read + errors.write + errors.timeout,
    thread:get("wrong"), thread:get("first_wrong")))
end
