"""Long-tailed image classification that a sentence can steer, as a plugin for MMPretrain."""
