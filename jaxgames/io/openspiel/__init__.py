"""OpenSpiel's games, policies and networks. It is imported only when one is asked for."""
