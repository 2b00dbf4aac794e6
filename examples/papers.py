"""The experiments of the Point VAE and multi-objective papers, on ACDC or on UK Biobank. See README.md here."""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import cardioform as cf

EF_AND_CODE = "lv-ef,rv-ef,ef,code"


def questions(arguments):
    """Each outcome by name. The first is the multi-objective model's."""
    if arguments.outcomes is None:
        infarct = cf.EvaluationOptions(target="group", positive="MINF")
        return {"minf_vs_dcm": replace(infarct, negative="DCM"), "minf_vs_rest": infarct}
    biobank = cf.EvaluationOptions(outcomes=arguments.outcomes, study_end=arguments.study_end, controls="paper")
    return {
        "incident_mi": replace(biobank, target="incident_mi", balance=True),
        "prevalent_mi": replace(biobank, target="prevalent_mi", balance=True),
        "survival": replace(biobank, time="followup_years", event="incident_mi"),
    }


def held_out(cohort):
    """Subjects to score reconstructions on: up to a quarter of the cohort, and none that the bundled model has seen."""
    hashes = cohort.content_hashes()
    unseen = hashes.index[~hashes.isin(cf.stored_vae("bundled:point-vae").seen)]
    return np.random.default_rng(0).permutation(unseen)[: min(len(hashes) // 4, 500)]


def reconstruction_table(cohort, model, codes):
    """The mean Chamfer distance of each surface and phase, from these subjects' hearts to those of their codes."""
    network, codes = cf.load_vae(model), codes.set_index("subject").filter(regex=r"^z\d+$").dropna()
    errors = [
        cf.reconstruction_error_mm(cohort.heart(name), cf.decode(network, code.to_numpy()))
        for name, code in codes.iterrows()
    ]
    return pd.DataFrame(np.mean(errors, axis=0), network.config.phases, network.config.surfaces).map("{:.2f}".format)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=Path, help="ACDC's training folder, or UK Biobank scans or masks")
    parser.add_argument("out", type=Path)
    parser.add_argument("--outcomes", type=Path, help="a UK Biobank export")
    parser.add_argument("--study-end", default="2021-01-01")
    parser.add_argument("--exclude", type=Path, help="withdrawn subjects")
    parser.add_argument("--train", choices=list(cf.PRESETS), help="train a shape model, in place of the bundled one")
    parser.add_argument("--virtual", type=int, default=1000, help="hearts to generate")
    parser.add_argument("--ecgs", type=int, default=100, help="hearts of each population to simulate")
    parser.add_argument("--methods", default="all", help="for the multi-objective paper's comparison")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    out, model = arguments.out, "bundled:point-vae"
    execution = cf.Execution(exclude=cf.read_exclusions(arguments.exclude) if arguments.exclude else frozenset())

    cohort = cf.reconstruct_cohort(arguments.input, out / "real", execution=execution)
    unseen = held_out(cohort)
    trained_on = cohort.only(set(cohort.subjects) - set(unseen))
    if arguments.train:
        model = str(out / "vae")
        cf.train_vae(trained_on, model, cf.VAEOptions(arguments.train), execution)
    cf.encode_cohort(cohort, cohort.folder / "latents.csv", model, execution=execution)
    codes = cf.cohort_codes(cohort.only(unseen), model, execution=execution)
    print(f"Point VAE 3.1: reconstruction, mm\n{reconstruction_table(cohort, model, codes)}\n", flush=True)
    components = pd.DataFrame(cf.stored_vae(model).scores["components"])[["name", "effect_mm", "description"]]
    print(f"Point VAE 3.2: the latent space\n{components.to_string(index=False)}\n", flush=True)

    asked = {name: replace(question, model=model) for name, question in questions(arguments).items()}
    for name, question in asked.items():
        evaluation = cf.evaluate(cohort, replace(question, methods=EF_AND_CODE), execution)
        cf.save_evaluation(evaluation, out / f"{name}.csv")
        print(f"Point VAE 3.3: {name}\n{evaluation.summary()}\n", flush=True)

    virtual = cf.generate_cohort(arguments.virtual, out / "virtual", model, like=cohort, execution=execution)
    for population in (cohort, virtual):
        # Without heights and weights, both populations get the same torso, and only the anatomy differs.
        some = replace(
            population, table=population.usable[["subject", "status"]].sample(frac=1, random_state=0)[: arguments.ecgs]
        )
        cf.simulate_all(some, population.folder / "simulation", execution, meshes=False)
    comparison = cf.compare(cohort.folder, virtual.folder, out / "comparison.csv", execution)
    measures = comparison.set_index("quantity")[["real_mean", "real_sd", "other_mean", "other_sd"]].dropna().round(1)
    discrepancies = comparison.set_index("quantity").filter(regex="^mmd2|p_value").round(3)
    print(f"Point VAE 3.4: real and virtual (other) hearts\n{measures}\n\n{discrepancies.to_string()}\n", flush=True)

    question = replace(next(iter(asked.values())), methods=arguments.methods, holdout=arguments.outcomes is not None)
    evaluation = cf.evaluate(cohort, question, execution)
    cf.save_evaluation(evaluation, cohort.folder / "evaluation.csv", cohort)
    print(f"Multi-objective 3.2 and 3.4: methods and ablations\n{evaluation.summary()}\n", flush=True)
    predictor = cf.train_predictor(
        trained_on, out / "predictor", question, start=model, preset="multi-objective", execution=execution
    )
    codes = cf.predict(cohort.only(unseen), predictor, execution=execution).codes
    print(f"Multi-objective 3.1: reconstruction, mm\n{reconstruction_table(cohort, predictor, codes)}\n", flush=True)
    report = cf.write_report(cohort, cohort.folder / "report.html", model=model, execution=execution)
    print(f"Multi-objective 3.3, the eigenmap, and the pictures of both papers: {report}")


if __name__ == "__main__":
    main()
