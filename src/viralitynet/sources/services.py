"""The services for trends. The service for posts is an attribute of each platform."""

from viralitynet.io.service import Service

WIKIPEDIA = Service(
    "Wikimedia", "https://wikimedia.org/api/rest_v1/metrics/pageviews", "VIRALITYNET_WIKIPEDIA_URL", 0.35, 6.1
)
WIKIPEDIA_DUMPS = Service("Wikimedia dumps", "https://dumps.wikimedia.org/other", "VIRALITYNET_DUMPS_URL")
GOOGLE_TRENDS = Service("Google Trends", "https://trends.google.com", "VIRALITYNET_GOOGLE_TRENDS_URL")
BIGQUERY = Service("BigQuery", "https://bigquery.googleapis.com/bigquery/v2", "VIRALITYNET_BIGQUERY_URL")
