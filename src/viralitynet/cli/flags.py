"""Show the Python parameter names in library messages as command-line options."""

# The parameters whose option is not their name with dashes.
_OPTIONS = {
    "columns": "--column",
    "features": "--feature",
    "subreddits": "--subreddit",
    "output_directory": "--out",
    "output_path": "--out",
    "titles": "--title",
    "times": "--at",
    "topics": "--topic",
}


def format_option(parameter: str) -> str:
    """Return the option for a parameter: `min_score` is --min-score."""
    return _OPTIONS.get(parameter, f"--{parameter.replace('_', '-')}")
