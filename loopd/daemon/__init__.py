"""The daemon behind `loopd watch` runs the loop on commits, saves and schedules, and sends notices."""
