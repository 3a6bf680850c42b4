"""The direction network: whether a sentence favours frequent, mid-sized or rare classes."""
