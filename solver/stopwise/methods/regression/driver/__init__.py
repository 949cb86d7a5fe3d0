"""Works until the tolerance is met: plans rounds of short tasks from earlier results alone."""
