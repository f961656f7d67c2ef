"""What the main job and every tool stand on. Each of these ideas has its one home here."""
