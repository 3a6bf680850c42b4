"""From images to features, through the one cache that all commands share."""
