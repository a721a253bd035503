-- The second part keeps the queue: a pause, a window, and a list of turns in their order.
--
-- A turn is {id, cost, need}, and comes once `need` more tokens have. Its cost has
-- already left the bucket. The call with that id asks again before it starts, so the
-- turn can move. Calls that are not listed sleep until a fixed time instead. A turn
-- that is given up ahead of one of those cannot be closed, since a new call would then
-- start together with it. It stays in the list as a vacancy, for another call to take.
--
-- A turn that has come is {id, time} in queue.unclaimed until its call asks. So an id
-- that is in neither list has been lost, and its tokens may have been too.
--
-- Until queue.window_end, calls start only while queue.window_left is above 0.
local ID, COST, NEED = 1, 2, 3
local CAME_AT = 2
local VACANT = ''
local MAX_TURNS = 1000 -- Each request reads them all, so their number is bounded.
local LONGEST_SPREAD = 5e6

local turns = queue.turns
local waiting, reserved = 0, 0 -- the listed calls, and their cost
local capacity = burst -- A process with a higher burst may have listed a larger call.
for _, turn in ipairs(turns) do
  if turn[ID] ~= VACANT then
    waiting, reserved, capacity = waiting + 1, reserved + turn[COST], math.max(capacity, turn[COST])
  end
end

-- Calls that have yet to start keep their room in the bucket, or else they could
-- start in a burst beyond the limit.
local function room()
  return (waiting > 0 and capacity or burst) - reserved
end

-- add changes the tokens, as far as there is room, and returns by how much.
local function add(amount)
  local before = tokens
  tokens = math.min(tokens + amount, room())
  return tokens - before
end

-- credit changes the tokens, and moves every turn to match.
local function credit(amount)
  local added = add(amount)
  for _, turn in ipairs(turns) do
    turn[NEED] = turn[NEED] - added
  end
end

local function occupy(turn, id)
  turn[ID], waiting, reserved = id, waiting + 1, reserved + turn[COST]
end

local function vacate(turn)
  turn[ID], waiting, reserved = VACANT, waiting - 1, reserved - turn[COST]
end

-- find returns the index of id's turn, and its place among the waiting calls.
local function find(id)
  local place = 0
  for i, turn in ipairs(turns) do
    if turn[ID] ~= VACANT then
      place = place + 1
    end
    if turn[ID] == id then
      return i, place
    end
  end
end

-- claim reports whether id's turn has come, and forgets that it has.
local function claim(id)
  for i, turn in ipairs(queue.unclaimed) do
    if turn[ID] == id then
      table.remove(queue.unclaimed, i)
      return true
    end
  end
  return false
end

-- forget_unclaimed drops the turns of calls that are unlikely to ask again.
local function forget_unclaimed()
  local kept = {}
  for i, turn in ipairs(queue.unclaimed) do
    if #queue.unclaimed - i < MAX_TURNS and math.abs(now - turn[CAME_AT]) < CLAIM_WITHIN then
      kept[#kept + 1] = turn
    end
  end
  queue.unclaimed = kept
end

-- charge_window counts tokens against the window. An amount below 0 gives them back.
local function charge_window(amount)
  queue.window_left = queue.window_left - amount
end

-- until_earned returns the time until any pause or exhausted window is over and `need`
-- tokens have come.
local function until_earned(need)
  local blocked_until = math.max(queue.pause_end, queue.window_left <= 0 and queue.window_end or 0)
  local paused = math.max(blocked_until - queue.at, 0)
  local meanwhile = math.min(paused * rate, math.max(room() - tokens, 0))
  return paused + math.max(need - meanwhile, 0) / rate
end

-- until_resumed returns the time until a call in the given place may start. The calls
-- that a pause delayed share the spread after it evenly.
local function until_resumed(place, calls)
  if queue.at >= queue.spread_end then
    return 0
  end
  local from = queue.pause_end
  if queue.last_start then
    from, place, calls = queue.last_start, place + 1, calls + 1
  end
  return math.max(from + (queue.spread_end - from) / calls * (place - 1) - queue.at, 0)
end

-- pause lets no call start for the given time, and reports whether that begins a pause.
local function pause(length)
  local began = queue.pause_end <= now
  if now + length > queue.pause_end then
    queue.pause_end, queue.last_start = now + length, nil
    queue.spread_end = math.max(queue.spread_end, queue.pause_end + math.min(length / 4, LONGEST_SPREAD))
  end
  return began
end

-- close_vacancies returns to the bucket the vacancies that have no fixed turn behind them.
local function close_vacancies()
  local first, last_need = #turns + 1, -tokens
  while first > 1 do
    -- A fixed turn costs at least 1, so less than half of that is an error of rounding.
    local turn = turns[first - 1]
    if last_need > 1e-6 and (turn[NEED] <= 0 or last_need - turn[NEED] >= 0.5) then
      break
    end
    first, last_need = first - 1, last_need - turn[COST]
  end
  -- A vacancy whose time has passed is tokens that lie in the bucket, so it needs room
  -- there beside the next fixed turn.
  local kept, freed, room_left, excess = {}, 0, burst - 1, #turns - MAX_TURNS
  for i, turn in ipairs(turns) do
    local keep = true
    if turn[ID] == VACANT and i >= first then
      keep, freed = false, freed + turn[COST]
    elseif turn[ID] == VACANT and turn[NEED] <= 0 then
      turn[COST] = math.min(turn[COST], room_left)
      keep, room_left = turn[COST] > 0, room_left - turn[COST]
    end
    if keep and turn[ID] == VACANT and excess > 0 then
      keep, excess = false, excess - 1
    end
    if keep then
      turn[NEED], kept[#kept + 1] = turn[NEED] - freed, turn
    end
  end
  turns, queue.turns, tokens = kept, kept, tokens + freed
  credit(0)
end

-- advance brings the state up to now. A call counts as started when its turn comes, so
-- one that asks late does not lower the rate, and a process that died blocks no other.
local function advance()
  -- The bucket may have been lost, or refilled at another rate.
  tokens = math.min(tokens, room())
  local last_need = -tokens
  for i = #turns, 1, -1 do
    if turns[i][ID] ~= VACANT then
      turns[i][NEED] = math.min(turns[i][NEED], last_need)
      last_need = last_need - turns[i][COST]
    end
  end

  local kept, earned, blocked = {}, 0, false
  for _, turn in ipairs(turns) do
    local started = false
    if turn[ID] ~= VACANT and not blocked then
      local wait = math.max(until_earned(turn[NEED] - earned), until_resumed(1, waiting))
      started = wait <= now - queue.at
      blocked = not started
      if started then
        earned, queue.at = earned + add(wait * rate), queue.at + wait
        queue.last_start = queue.at
        table.insert(queue.unclaimed, {turn[ID], now})
        charge_window(turn[COST])
        vacate(turn)
      end
    end
    if not started then
      kept[#kept + 1] = turn
    end
  end
  earned, queue.at = earned + add((now - queue.at) * rate), now
  for _, turn in ipairs(kept) do
    turn[NEED] = turn[NEED] - earned
  end
  turns, queue.turns = kept, kept
  close_vacancies()
  forget_unclaimed()
end

