"""An entry script that imports only the project's own modules."""
from model import head, network

if __name__ == "__main__":
    losses = network.train(head.make())
