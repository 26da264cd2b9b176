"""The environment server: it runs the world and decides what each agent may see."""
