"""The public form: a tree of the moves that all see, times vectors over two private hands.

Its games differ in data alone: the tree, a ``Deal`` for all that chance does, and named tables of
numbers, which the deal and the kinds of terminal read. To users it is the "factored" form.

Axis letters: N public nodes, T terminals, B boards (the public cards so far), H a player's hands,
I infosets, A actions, L lanes.
"""
