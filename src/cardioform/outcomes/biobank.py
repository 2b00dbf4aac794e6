"""Infarction outcomes from UK Biobank histories."""

import pandas as pd

DERIVED = ("prevalent_mi", "incident_mi", "healthy_control", "followup_years")
HEART_ATTACK = 1075
ILLNESSES = {
    1065: "hypertension",
    1066: "heart/cardiac problem",
    1067: "peripheral vascular disease",
    1072: "essential hypertension",
    1073: "gestational hypertension/pre-eclampsia",
    1074: "angina",
    1075: "heart attack/myocardial infarction",
    1076: "heart failure/pulmonary odema",
    1077: "heart arrhythmia",
    1078: "heart valve problem/heart murmur",
    1079: "cardiomyopathy",
    1080: "pericardial problem",
    1081: "stroke",
    1086: "subarachnoid haemorrhage",
    1087: "leg claudication/intermittent claudication",
    1088: "arterial embolism",
    1111: "asthma",
    1112: "chronic obstructive airways disease/copd",
    1113: "emphysema/chronic bronchitis",
    1220: "diabetes",
    1221: "gestational diabetes",
    1222: "type 1 diabetes",
    1223: "type 2 diabetes",
    1262: "parkinsons disease",
    1263: "dementia/alzheimers/cognitive impairment",
    1286: "depression",
    1412: "bronchitis",
    1471: "atrial fibrillation",
    1472: "emphysema",
    1473: "high cholesterol",
    1483: "atrial flutter",
    1484: "wolff parkinson white/wpw syndrome",
    1485: "irregular heart beat",
    1486: "sick sinus syndrome",
    1487: "svt/supraventricular tachycardia",
    1491: "brain haemorrhage",
    1492: "aortic aneurysm",
    1496: "alpha-1 antitrypsin deficiency",
    1531: "post-natal depression",
    1583: "ischaemic stroke",
    1584: "mitral valve disease",
    1585: "mitral regurgitation/incompetence",
    1586: "aortic valve disease",
    1587: "aortic regurgitation/incompetence",
    1588: "hypertrophic cardiomyopathy",
    1589: "pericarditis",
    1590: "pericardial effusion",
    1591: "aortic aneurysm rupture",
    1592: "aortic dissection",
}
"""The codes of field 20002 that rule out a healthy control (Table 2 of the Point VAE paper), in UK Biobank's words."""


def derive(history: pd.DataFrame, study_end: pd.Timestamp) -> pd.DataFrame:
    """The `DERIVED` columns of each scan, with NaN where they are not known or do not apply.

    `no_prevalent` and `no_incident` say why a scan has no place in either analysis.
    """
    scan, mi = history["scan"], history["mi"]
    end = history[["death", "lost"]].assign(study=study_end).min(axis=1)
    undated = mi.isna() & (history["mi_recorded"] | history["reported_mi_later"])
    prevalent = (mi <= scan) | history["reported_mi"]
    no_prevalent = _first_reason(
        {
            "neither the scan's folder nor its date shows its visit": ~history["visit_known"],
            "no date of the imaging visit": scan.isna(),
            "scanned after the end of the study": scan > study_end,
            "infarction of unknown date": undated & ~prevalent,
        }
    )
    no_incident = no_prevalent.mask(
        no_prevalent == "",
        _first_reason(
            {
                "infarction before the scan": mi <= scan,
                "self-reported infarction by the scan": history["reported_mi"],
                "death or loss to follow-up of unknown date": history["end_unknown"],
                "no follow-up after the scan": end <= scan,
            }
        ),
    )
    ill = prevalent | undated | history["reported_illness"] | (mi <= study_end)
    return pd.DataFrame(
        {
            "prevalent_mi": prevalent.astype(float).where(no_prevalent == ""),
            "incident_mi": (mi <= end).astype(float).where(no_incident == ""),
            "healthy_control": (~ill).astype(float).where((no_prevalent == "") & (ill | history["interviewed"])),
            "followup_years": ((end.mask(mi <= end, mi) - scan).dt.days / 365.25).where(no_incident == ""),
            "no_prevalent": no_prevalent,
            "no_incident": no_incident,
        }
    )


def _first_reason(reasons: dict[str, pd.Series]) -> pd.Series:
    table = pd.DataFrame(reasons)
    return table.idxmax(axis=1).where(table.any(axis=1), "")
