"""The report's tables."""

from viralitynet.config import TREND_WINDOW_DAYS
from viralitynet.embeddings.encoder import BODY_CHUNK_CHARACTERS
from viralitynet.experiments.alignment import Association
from viralitynet.experiments.config import FORWARD, MODEL_NAMES, RANDOM, TEXT_ONLY
from viralitynet.experiments.diagnostics import Diagnostics, Misclassification
from viralitynet.experiments.named_articles import NamedArticleResults
from viralitynet.experiments.results import StudyResults
from viralitynet.experiments.scoring import METRIC_NAMES
from viralitynet.experiments.verdict import Verdict
from viralitynet.importance import tables as importance_tables
from viralitynet.models.network import attention, module, training
from viralitynet.reporting.intervals import MIN_CLASS_SIZE, MIN_DAYS
from viralitynet.reporting.table_format import (
    COUNT,
    GAIN,
    POINTS,
    SCORE,
    TEXT,
    ReportTable,
    truncate_text,
)
from viralitynet.trends.windows import WINDOW_SIZE

_METRIC_COLUMNS = dict.fromkeys(METRIC_NAMES.values(), SCORE)
_BONFERRONI_NOTE = (
    f"A test needs {MIN_CLASS_SIZE} viral posts and {MIN_DAYS} days with trends. The intervals hold "
    "together at 95%, by Bonferroni's correction for the rows that were tested."
)
_FEATURES = [
    ("Sine of the posting hour (UTC)", "Cyclical"),
    ("Cosine of the posting hour (UTC)", "Cyclical"),
    ("Day of the week, Monday first", "Divided by 6"),
    ("Days since 2005-06-23", "log10, over the training maximum"),
    ("Title length in characters", "log1p, over the training maximum"),
    ("Body length in characters", "log1p, over the training maximum"),
    ("Has a body", "Binary"),
    ("Subscribers", "log10(n + 1), over the training maximum"),
    ("Is a weekend", "Binary"),
]


def build_tables(results: StudyResults) -> dict[str, ReportTable]:
    """Return the tables by file name."""
    tables = {
        "table1-forward": build_ablation_table(results, FORWARD),
        "folds": _build_fold_table(results),
        **{f"gains-{split}": _build_gain_table(results, split) for split in results.splits},
        "intervals": _build_interval_table(results),
        "table3-beta": _build_label_stability_table(results),
        "record": _build_provenance_table(results),
    }
    if results.diagnostics:
        tables |= _build_paper_tables(results, results.diagnostics)
    if results.named_articles:
        tables["named-articles"] = _build_name_table("a trend", results.named_articles)
    if results.platform_attention:
        tables["platform-attention"] = _build_name_table("a surging name or site", results.platform_attention)
    if alignment := results.alignment:
        tables["community-verdicts"] = _build_verdict_table(results, "Community", results.community_verdicts)
        tables["alignment"] = _build_alignment_table(alignment.overall)
        tables["community-alignment"] = _build_group_alignment_table("Community", alignment.communities)
    if alignment and results.period_verdicts:
        tables["period-verdicts"] = _build_verdict_table(results, "Period", results.period_verdicts)
        tables["period-alignment"] = _build_group_alignment_table("Period", alignment.periods)
    return tables | importance_tables.build_tables(results.importance)


def _build_paper_tables(results: StudyResults, diagnostics: Diagnostics) -> dict[str, ReportTable]:
    return {
        "table1": build_ablation_table(results, RANDOM),
        "table2-hyperparameters": _build_hyperparameter_table(results),
        "table4-features": ReportTable(
            "Table 4: the nine structural features",
            "Appendix C.",
            {"Index": COUNT, "Feature": TEXT, "Normalisation": TEXT},
            [(index, *feature) for index, feature in enumerate(_FEATURES)],
        ),
        "community-scores": _build_community_table(results),
        "false-positives": _build_error_table(
            "positives", "not viral, with the highest", diagnostics.false_positives
        ),
        "false-negatives": _build_error_table(
            "negatives", "viral, with the lowest", diagnostics.false_negatives
        ),
        "calibration": ReportTable(
            "Expected calibration error",
            "The mean distance between predicted and observed rates, over ten bins of equal count.",
            {"Model": TEXT, "Raw score": SCORE, "After Platt scaling": SCORE},
            [
                (MODEL_NAMES[model], row.raw_error, row.calibrated_error)
                for model, row in diagnostics.curves.items()
            ],
        ),
    }


def build_ablation_table(results: StudyResults, split: str) -> ReportTable:
    scores, roles, rows = results.splits[split], results.roles, []
    reference = TEXT_ONLY if split == RANDOM else roles.baseline or next(iter(scores.models))
    for model, estimates in scores.models.items():
        auc_pr, *others = (estimate.value for estimate in estimates.values())
        gain = None if model == reference else auc_pr - scores.models[reference]["auc_pr"].value
        rows.append((MODEL_NAMES[model], auc_pr, gain, *others))
    seed_count = len(scores.auc_pr_by_seed[roles.full])
    method = (
        f"Networks show the mean over seeds ({seed_count}), and F1 at the threshold from the full model's "
        f"validation set ({', '.join(f'{threshold:.2f}' for threshold in scores.thresholds)})."
        if split == RANDOM
        else f"The seeds' logits ({seed_count}) are averaged first. Posts are ranked within their fold."
    )
    return ReportTable(
        f"{'Table 1: test' if split == RANDOM else 'Test'} scores on the {split} split",
        f"{scores.sizes['test']:,} test posts, with a base rate of {scores.base_rate:.4f}. {method} Each "
        "baseline has one seed and its own threshold. Log loss is measured after calibration.",
        {"Model": TEXT, "AUC-PR": SCORE, f"Gain over {MODEL_NAMES[reference]}": GAIN} | _METRIC_COLUMNS,
        rows,
    )


def _build_fold_table(results: StudyResults) -> ReportTable:
    return ReportTable(
        "The folds of the forward split",
        "Training and validation posts are at least 36 hours older than the fold's first test post.",
        {"Test period": TEXT, "Training": COUNT, "Validation": COUNT, "Test": COUNT},
        [(fold.test_period, *fold.sizes.values()) for fold in results.data.forward_folds],
    )


def _build_gain_table(results: StudyResults, split: str) -> ReportTable:
    gains = results.splits[split].gains
    return ReportTable(
        f"Paired differences on the {split} split",
        "The first model's score minus the second's; a lower log loss is better. The 95% intervals come from "
        f"{results.settings.resamples:,} resamples of days and of weeks, and the variance between seeds.",
        {"Model": TEXT, "Against": TEXT, **dict.fromkeys(_METRIC_COLUMNS, GAIN)},
        [(MODEL_NAMES[gain.model], MODEL_NAMES[gain.reference], *gain.metrics.values()) for gain in gains],
    )


def _build_name_table(subject: str, names: NamedArticleResults) -> ReportTable:
    rows = []
    for effect in (names.week, *names.by_age, names.same_day):
        days = " to ".join(map(str, sorted({effect.min_age, effect.max_age})))
        age = days if effect.max_age else "0 (no forecast)"
        rows.append((age, effect.named.posts, effect.named.viral, effect.named.effect, effect.beyond_placebo))
    examples = ", ".join(f"{truncate_text(row.term, 40)} ({row.posts:,})" for row in names.top_terms)
    return ReportTable(
        f"Posts that name {subject}",
        "Percentage points of viral rate above the posts of the same community and week that name none, with "
        f"95% intervals, among {names.posts:,} posts.{f' Named most often: {examples}.' if examples else ''}",
        {"Age in days": TEXT, "Posts": COUNT, "Viral": COUNT, "Effect": POINTS, "Beyond the placebo": POINTS},
        rows,
    )


def _build_interval_table(results: StudyResults) -> ReportTable:
    return ReportTable(
        "Each model's scores with their 95% intervals",
        "To compare two models, use the paired differences, not the overlap of these intervals.",
        {"Split": TEXT, "Model": TEXT, **_METRIC_COLUMNS},
        [
            (split, MODEL_NAMES[model], *estimates.values())
            for split, scores in results.splits.items()
            for model, estimates in scores.models.items()
        ],
    )


def _build_community_table(results: StudyResults) -> ReportTable:
    return ReportTable(
        "The full model in each community",
        "Random split. A community without viral test posts has no scores.",
        {"Community": TEXT, "Test posts": COUNT, "Viral": COUNT, **_METRIC_COLUMNS},
        [
            (
                row.community,
                row.posts,
                row.viral,
                *(value if row.viral else None for value in row.metrics.values()),
            )
            for row in results.splits[RANDOM].communities
        ],
    )


def _build_verdict_table(results: StudyResults, group: str, verdicts: dict[str, Verdict]) -> ReportTable:
    rows = []
    for name, verdict in verdicts.items():
        gains = verdict.over_text_year, verdict.over_placebo, verdict.smallest_detectable_gain
        rows.append((name, verdict.answer, verdict.evidence.posts, verdict.evidence.viral, *gains))
    baseline = MODEL_NAMES[results.roles.baseline or results.roles.full]
    gain_columns = {f"Over {baseline}": GAIN, "Over placebo": GAIN, "Detectable": ".3f"}
    return ReportTable(
        f"The verdict in each {group.lower()}",
        f"The full model's gains in AUC-PR on the forward split. {_BONFERRONI_NOTE}",
        {group: TEXT, "Verdict": TEXT, "Test posts": COUNT, "Viral": COUNT, **gain_columns},
        rows,
    )


def _build_alignment_table(association: Association) -> ReportTable:
    return ReportTable(
        "Alignment and virality, within community and week",
        "Percentage points of viral rate for one standard deviation of alignment, with 95% intervals from "
        f"resampling days. {association.viral_rate:.1%} of the {association.posts:,} posts are viral.",
        {"Alignment with the trends of": TEXT, "Effect": POINTS},
        [
            ("The week before", association.week_before),
            ("The placebo's week", association.placebo),
            ("The week before, beyond the placebo", association.beyond_placebo),
            ("The same day (no forecast)", association.same_day),
        ],
    )


def _build_group_alignment_table(group: str, groups: dict[str, Association]) -> ReportTable:
    effect_columns = dict.fromkeys(["Week before", "Beyond the placebo", "Same day (no forecast)"], POINTS)
    return ReportTable(
        f"Alignment and virality in each {group.lower()}",
        f"Percentage points for one standard deviation. {_BONFERRONI_NOTE}",
        {group: TEXT, "Posts": COUNT, **effect_columns},
        [
            (name, row.posts, row.week_before, row.beyond_placebo, row.same_day)
            for name, row in groups.items()
        ],
    )


def _build_error_table(kind: str, criterion: str, errors: list[Misclassification]) -> ReportTable:
    rows = []
    for error in errors:
        terms = "; ".join(f"{truncate_text(term, 80)} ({cosine:.2f})" for term, cosine in error.nearest_terms)
        rows.append((error.title, f"{error.community}, {error.day}", error.points, error.raw_score, terms))
    post_columns = {"Title": TEXT, "Where and when": TEXT, "Points": COUNT}
    return ReportTable(
        f"Section 5.5: the worst false {kind}",
        f"Test posts that are {criterion} scores from the full model. Random split, first seed.",
        {**post_columns, "Raw score": ".2f", "Nearest terms (cosine)": TEXT},
        rows,
    )


def _build_label_stability_table(results: StudyResults) -> ReportTable:
    note = f"Appendix B. Against the labels at beta = {results.settings.config.comment_weight:g}."
    if results.settings.config.label or results.settings.config.engagement:
        note += " Your own outcome does not use this weight, so no label can change."
    elif not results.data.has_comment_counts:
        note += " This corpus has no comment counts, so none can change."
    rows = [
        (row.beta, row.viral, 100 * row.viral_share, row.jaccard, 100 * row.flipped_share)
        for row in results.label_stability
    ]
    columns = {"Beta": ".1f", "Viral": COUNT, "Viral %": ".2f", "Jaccard": SCORE, "% flipped": ".2f"}
    return ReportTable("Table 3: label stability across comment weights", note, columns, rows)


def _build_hyperparameter_table(results: StudyResults) -> ReportTable:
    config = results.settings.config
    values = {
        "Preset": config.preset,
        "Sentence encoder": config.encoder,
        "Text embedding width": results.encoder_dimension,
        "Hidden width": attention.HIDDEN,
        "Structural features, and their hidden width": f"{len(_FEATURES)}, {module.STRUCTURE_HIDDEN}",
        "Cross-attention heads": attention.HEADS,
        "Trend window": f"the top {WINDOW_SIZE} terms of {TREND_WINDOW_DAYS} days",
        "Dropout": module.DROPOUT,
        "Batch size": config.batch_size,
        "Optimiser": f"AdamW, learning rate {config.learning_rate:g}, weight decay {training.WEIGHT_DECAY:g}",
        "Schedule": f"{config.warmup_epochs} epochs of linear warm-up, then cosine annealing",
        "Loss": f"focal, alpha {training.FOCAL_ALPHA:g}, gamma {training.FOCAL_GAMMA:g}",
        "Most epochs": config.epochs,
        "Early stopping patience": f"{config.patience} (validation AUC-PR)",
        "Virality percentile": f"{config.percentile:g}",
        "Least viral score": config.min_score,
        "Body chunk size": f"{BODY_CHUNK_CHARACTERS} characters",
        "Placebo shift": f"{results.settings.shift} days",
        "Seeds": ", ".join(map(str, results.settings.random_split_seeds)),
    }
    omitted = [] if results.has_trends else ["Cross-attention heads", "Trend window", "Placebo shift"]
    omitted += ["Virality percentile", "Least viral score"] if config.label else []
    rows = [(name, str(value)) for name, value in values.items() if name not in omitted]
    return ReportTable(
        "Table 2: hyperparameters", "Appendix A.", {"Hyperparameter": TEXT, "Value": TEXT}, rows
    )


def _build_provenance_table(results: StudyResults) -> ReportTable:
    data = results.data
    excluded = ", ".join(f"{reason}: {count:,}" for reason, count in data.audit.left_out.items() if count)
    rows = [
        ("Posts", f"{data.posts:,} studied of {data.audit.rows:,} rows, {data.period}"),
        ("Left out", excluded or "none"),
        ("A post is viral if", data.label_rule),
    ]
    for split, scores in results.splits.items():
        sizes = ", ".join(f"{part} {size:,}" for part, size in scores.sizes.items())
        rows.append((f"{split.capitalize()} split", sizes))
    rows.append(("Trend source", data.trend_source or "none"))
    rows += [(f"SHA-256 of the {name}", digest) for name, digest in data.fingerprints.items()]
    rows += [(f"Version of {name}", version) for name, version in results.versions.items()]
    return ReportTable("Data and versions", "Appendix H.", {"Item": TEXT, "Value": TEXT}, rows)
