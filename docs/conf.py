"""Sphinx configuration."""

project = "lasserre"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
default_role = "literal"
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
# scikit-learn generates the excluded methods, with links into its own manual.
autodoc_default_options = {
    "members": True,
    "imported-members": True,
    "exclude-members": "set_score_request, set_fit_request, set_predict_request, "
    "set_predict_proba_request, common, sliding, of",
}
