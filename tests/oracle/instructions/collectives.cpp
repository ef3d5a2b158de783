// Instructions by which the lanes of a warp exchange values.
#include "instructions/reduction.h"

namespace oracle {
namespace {

// The member mask is always the last operand.
Reg gather_members(Decoder& d) {
  d.take("sync");
  d.instruction.gathers = Instruction::Gathers::members;
  return d.instruction.members = d.source(d.operand_count() - 1);
}

// Sets the first operand to `result(warp, lane, its members)`, once all lanes have read theirs.
template <class Result>
void exchange(Decoder& d, Result result) {
  d.run([=, members = gather_members(d), to = d.destination_pair(0)](Warp& warp, Mask lanes) {
    std::pair<u64, bool> results[kLanes];
    for (const int lane : Lanes{lanes})
      results[lane] = result(warp, lane, Mask(warp[members][lane]) & lanes);
    for (const int lane : Lanes{lanes}) {
      warp[to.first][lane] = results[lane].first;
      warp[to.second][lane] = results[lane].second;
    }
  });
}

void decode_shuffle(Decoder& d) {
  const char mode = d.take("up") ? 'u' : d.take("down") ? 'd' : d.take("bfly") ? 'b' : 'i';
  d.ignore({"idx", "b32"});
  exchange(d, [=, value = d.source(1), b = d.source(2), c = d.source(3)](Warp& warp, int lane,
                                                                         Mask members) {
    const int given = warp[b][lane] & 31, segment = warp[c][lane] >> 8 & 31;
    const int bound = (lane & segment) | (warp[c][lane] & 31 & ~segment);
    const int wanted = mode == 'u'   ? lane - given
                       : mode == 'd' ? lane + given
                       : mode == 'b' ? lane ^ given
                                     : (lane & segment) | (given & ~segment);
    const bool in_range = mode == 'u' ? wanted >= bound : wanted <= bound;
    const int from = in_range ? wanted : lane;
    return std::pair(members & bit(from) ? warp[value][from] : ~u64(0), in_range);
  });
}

void decode_vote(Decoder& d) {
  const std::string_view mode = d.take_one_of({"all", "any", "uni", "ballot"});
  d.take_type();
  const bool ballot = mode == "ballot", all = mode == "all", any = mode == "any";
  d.run([=, members = gather_members(d), condition = d.condition(d.operand(1)),
         to = d.destination(0)](Warp& warp, Mask lanes) {
    const Mask votes = warp.lanes_where(condition);
    for (const int lane : Lanes{lanes}) {
      const Mask voters = Mask(warp[members][lane]) & lanes, ayes = votes & voters;
      warp[to][lane] = ballot ? ayes : any ? ayes != 0 : ayes == voters || (!all && !ayes);
    }
  });
}

void decode_match(Decoder& d) {
  const bool all = d.take_one_of({"all", "any"}) == "all";
  exchange(d, [=, type = d.take_type(), value = d.source(1)](Warp& warp, int lane, Mask members) {
    Mask equal = 0;
    for (const int other : Lanes{members})
      if (type.extend(warp[value][other]) == type.extend(warp[value][lane])) equal |= bit(other);
    return std::pair(u64(all && equal != members ? 0 : equal), equal == members);
  });
}

void decode_redux(Decoder& d) {
  const Reduction reduction = take_reduction(d);
  exchange(d, [=, type = d.take_type(), value = d.source(1)](Warp& warp, int, Mask members) {
    u64 total = warp[value][first_lane(members)];
    for (const int other : Lanes{members & (members - 1)})
      total = reduce(reduction, type, total, warp[value][other]);
    return std::pair(total, false);
  });
}

}  // namespace

bool decode_collective(Decoder& d) {
  if (d.name == "shfl") {
    decode_shuffle(d);
  } else if (d.name == "vote") {
    decode_vote(d);
  } else if (d.name == "match") {
    decode_match(d);
  } else if (d.name == "redux") {
    decode_redux(d);
  } else if (d.name == "elect") {
    exchange(d, [](Warp&, int lane, Mask members) {
      return std::pair(u64(first_lane(members)), lane == first_lane(members));
    });
  } else if (d.name == "activemask") {
    d.take_type();
    d.run([to = d.destination(0)](Warp& warp, Mask lanes) {
      for (const int lane : Lanes{lanes}) warp[to][lane] = lanes;
    });
  } else if (d.name == "bar" && d.take("warp")) {
    gather_members(d);
    d.instruction.meeting = Instruction::Meeting::warp_barrier;
    d.run([](Warp&, Mask) {});
  } else {
    return false;
  }
  return true;
}

}  // namespace oracle
