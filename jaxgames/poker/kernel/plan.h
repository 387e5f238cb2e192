// What a kernel is told: the tables of plan.py, and the buffers of calls.py.
#pragma once

enum Operation { ENTER, SPLIT, EXIT, FOLDS, SHOWDOWNS, SUM, CHOOSE, LEAVE };

// An instruction is a head and `count` operands. steps.py says what each field holds.
struct Word {
  int slot, index;
  union { int operation, target; };
  union { int count, flag; };
};

struct Board { int above, river, copies; };

// One player on one street. Where a field names a table, it holds the table's place in the plan.
struct Side {
  int start, rows, decisions;  // Row r of board b is at start + (b * rows + r) * hands.
  int stand_in;                // [2, boards, hands]: each hand's, and the next hand with the same
                               // or 0. The place is 0 if every hand has its own rows.
  int pieces, code;            // [pieces + 1], the place of each piece's first word.
  int sites, found;            // Where this street begins in those two buffers.
};

struct Street {
  int boards, entries, deals, ways;
  int board;           // [boards] of Board.
  int groups, group;   // [groups + 1], the first board of each. A group has one board above it.
  int below;           // [boards + 1], the first group of the next street that follows each.
  int reach, partial;  // Rows of the work buffer: [boards above, entries], [groups, entries, 2].
  Side side[2];
};

struct Plan {
  int streets, cards;  // The first street's board has that many cards.
  int hands[2], shared;  // The first `shared` hands of both players are the same.
  int width, slots;      // The length of a row of work, and how many an instruction may name.
  int raked;
  Street street[3];
};

// LEARN is one iteration. The others measure a policy, which WEIGHTS gives only in proportion.
enum Mode { LEARN, WEIGHTS, PROBABILITIES };
enum Types { FLOAT32, FLOAT16, FLOAT64 };
// Bit p of `players` says whether to go through the tree for player p.
struct Options { int mode, types, players, threads, vector_bits; };

template <class Real> struct Rates { Real positive, negative, step, unit, dither; };

enum Buffer {
  OPTIONS, PLAN, CARDS, RANGES, BOARDS, STRENGTH, STAKES, RAKES, RATES,
  SITES, FIXED = SITES + 2, REGRET = FIXED + 2, AVERAGE = REGRET + 2,
  WORK = AVERAGE + 2, FOUND, AT_SITES, BUFFERS = AT_SITES + 2
};

// An empty buffer is a null pointer.
struct Call { void *buffer[BUFFERS]; };
