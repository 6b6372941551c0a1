"""The code of every warning. The manual's page of warnings says what each means, under the same headings."""

from typing import Literal, TypeAlias

# A result from a saved file may also hold a code that is no longer issued.
Code: TypeAlias = Literal[
    # The evidence
    "no_signal",
    "overlap",
    "few_rows",
    "labels_predictable",
    "nearly_independent",
    "vc_loose",
    # Labels, columns and folds
    "missing_labels",
    "tiny_class",
    "id_column",
    "label_copy",
    "column_decides_label",
    "group_column",
    "near_copies",
    "label_drift",
    "scores_in_sample",
    "folds_leak",
    "rates_differ",
    # Answers
    "check_disagrees",
    "check_out_of_order",
    "check_not_random",
    "review_not_measured",
    "answers_unasked",
    "answers_changed",
    "answers_outdated",
    "answers_carried",
    "items_changed",
    "classes_rewritten",
    # Votes
    "few_votes",
    "votes_disagree",
    "shared_votes",
    "abstentions",
    "class_never_wins",
    "labeller_gaps",
    # Evaluation
    "noise_misfit",
    "prediction_is_label",
    "uncorrected_class",
    "undefined_measure",
    "scores_reversed",
    # Classifiers and samples
    "noise_not_estimated",
    "rule_not_met",
    "unseen_categories",
    "not_converged",
    "unlike_scales",
    "not_a_mixture",
    "shares_unknown",
    # Reading files
    "rows_skipped",
    "unnamed_column",
    "short_rows",
    "quoted_lines",
    "mixed_column",
    "label_spellings",
    "merged_cells",
    "formulas_not_computed",
    "json_text",
    "text_cut",
    "columns_left_out",
    "unusable_pictures",
    "pictures_not_read",
    "nothing_to_embed",
    # Writing files
    "file_kept",
    "renamed_column",
    "input_not_used",
    "tree_only",
    "no_report",
]
