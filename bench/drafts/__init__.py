"""How much do drafted invariants catch?"""
