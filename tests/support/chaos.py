"""Run seeds of the storm: python -m tests.support.chaos 0 200 [--checked]"""

import sys

from tests.simulation.checked_storm import CheckedStorm
from tests.simulation.storm import Storm, weather
from tests.simulation.trace import tracing

if __name__ == "__main__":
    kind = CheckedStorm if "--checked" in sys.argv else Storm
    for seed in range(*map(int, filter(str.isdigit, sys.argv[1:]))):
        print(f"seed {seed}:", end=" ", flush=True)
        with tracing(f"storm-{seed}"):
            storm = weather(seed, kind=kind)
        counts = storm.submitted, len(storm.incidents_seen), len(storm.evictions())
        text = "{} jobs, {} incidents, {} evictions, {} crashes explained late"
        print(text.format(*counts, len(storm.explained_late())), flush=True)
