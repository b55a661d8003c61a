"""The web app, which serves one chain's workspace to planners, kitchens, stores and managers."""
