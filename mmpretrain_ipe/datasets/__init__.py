"""Sources of images, long-tailed subsets, loaders and transforms."""
