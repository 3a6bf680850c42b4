"""The tagger: which wishes a sentence holds, and which names and numbers belong to each."""
