"""The tools around the main job, which never imports them."""
