//! What Apache Flink 2.3.0 makes of twenty small topologies, read from its JobGraph and from a running cluster.
//! `[a > b]x2 @x` is one chain with two subtasks, in the slot-sharing group `x`.

/// The chains, the edges between them, the subtasks and the slots of topologies 1 to 19.
pub const PLANS: [(&str, &str, u32, u32); 19] = [
    // 1: src(2) > map(2) > keyBy > win(2) > sink(1)
    ("[src > map]x2 [win]x2 [sink]x1", "hash to win, rebalance to sink", 5, 2),
    // 2: src(6) > map(6) > keyBy > win(6) > sink(1)
    ("[src > map]x6 [win]x6 [sink]x1", "hash to win, rebalance to sink", 13, 6),
    // 3: src(2) > map(2) > keyBy > win(2) > sink(2)
    ("[src > map]x2 [win > sink]x2", "hash to win", 4, 2),
    // 4: src(1) > keyBy > win(1) > sink(1)
    ("[src]x1 [win > sink]x1", "hash to win", 2, 1),
    // 5: src(2) > a(2) > b(2) > sink(2)
    ("[src > a > b > sink]x2", "", 2, 2),
    // 6: As 5, chaining disabled on b
    ("[src > a]x2 [b]x2 [sink]x2", "forward to b, forward to sink", 6, 2),
    // 7: As 5, new chain started at b
    ("[src > a]x2 [b > sink]x2", "forward to b", 4, 2),
    // 8: As 5, chaining disabled for the job
    ("[src]x2 [a]x2 [b]x2 [sink]x2", "forward to a, forward to b, forward to sink", 8, 2),
    // 9: As 5, b in group x
    ("[src > a]x2 [b > sink]x2 @x", "forward to b", 4, 4),
    // 10: src(2) > a(3) > keyBy > win(4) > sink(1), a in group x, sink in group default
    ("[src]x2 [a]x3 @x [win]x4 @x [sink]x1", "rebalance to a, hash to win, rebalance to sink", 10, 6),
    // 11: src(1) > a(4) > b(4) > sink(2)
    ("[src]x1 [a > b]x4 [sink]x2", "rebalance to a, rebalance to sink", 7, 4),
    // 12: src(2) > rebalance > a(2) > rescale > b(4) > broadcast > c(4) > global > sink(4)
    ("[src]x2 [a]x2 [b]x4 [c]x4 [sink]x4", "rebalance to a, rescale to b, broadcast to c, global to sink", 16, 4),
    // 13: union(s1(2), s2(1)) > a(2) > sink(2)
    ("[s1]x2 [s2]x1 [a > sink]x2", "forward to a, rebalance to a", 5, 2),
    // 14: As 13, s1 in group x, s2 in group y
    ("[s1]x2 @x [s2]x1 @y [a > sink]x2", "forward to a, rebalance to a", 5, 5),
    // 15: As 13, s1 and s2 in group x
    ("[s1]x2 @x [s2]x1 @x [a > sink]x2 @x", "forward to a, rebalance to a", 5, 2),
    // 16: connect(s1(2), s2(2)) > co(2) > sink(2)
    ("[s1]x2 [s2]x2 [co > sink]x2", "forward to co, forward to co", 6, 2),
    // 17: Fan-out: src(2) > a(2) > k1(2), src > b(2) > k2(1)
    ("[src > (a > k1, b)]x2 [k2]x1", "rebalance to k2", 3, 2),
    // 18: Side output: src(2) > keyBy > win(2) > sink(2), late rows of win > late(2)
    ("[src]x2 [win > (sink, late)]x2", "hash to win", 4, 2),
    // 19: As 5, max parallelism 64 on b only
    ("[src > a > b > sink]x2", "", 2, 2),
];

/// Why topology 20, `src(2) > forward > a(3) > sink(3)`, is refused.
pub const REFUSAL: &str = "Forward partitioning does not allow change of parallelism";
