from .parameters import QUICK_NETWORK as QUICK_NETWORK
