"""Solves one spot of hold'em on many boards, for ``poker.board_report``."""
