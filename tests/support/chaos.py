"""Run seeds of the storm: python -m tests.support.chaos 0 200"""

import sys

from tests.simulation.storm import weather
from tests.simulation.trace import tracing

if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        print(f"seed {seed}:", end=" ", flush=True)
        with tracing(f"storm-{seed}"):
            storm = weather(seed)
        counts = storm.submitted, len(storm.incidents_seen), len(storm.evictions())
        text = "{} jobs, {} incidents, {} evictions, {} crashes explained late"
        print(text.format(*counts, len(storm.explained_late())), flush=True)
