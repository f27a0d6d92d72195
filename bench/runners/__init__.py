"""The runners benchmark."""
