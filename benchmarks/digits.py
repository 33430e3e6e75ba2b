"""`digits` through simulated benches that no setting was tuned on."""

import statistics

import labfit


def main(first_unit: int = 1000, units: int = 5):
    rigs = [f"sim:bench:{unit}" for unit in range(first_unit, first_unit + units)]
    results = [labfit.train("digits", rig, out=False) for rig in rigs]
    return {
        "mean": statistics.mean(result.score for result in results),
        "accuracies": [result.score for result in results],
        "most_training_shots": max(result.training_shots for result in results),
    }
