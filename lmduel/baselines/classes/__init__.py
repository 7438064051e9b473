"""Word classes: finding them, and the n-gram over them."""
