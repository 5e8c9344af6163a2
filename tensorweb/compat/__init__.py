"""What PyTorch programs ask about their surroundings, and `import torch` itself."""
