"""From rules to a flat, checked tree. Host side, NumPy.

``walk`` expands a user's rules state by state, and ``array_rules`` the built-in games' depth by
depth. Files and other libraries give their nodes to ``builder``. All three make a ``tree``.
"""
