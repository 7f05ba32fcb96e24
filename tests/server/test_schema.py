"""Generated requests, valid and invalid, get no 500, and the responses match the OpenAPI document."""

import re
import subprocess
import sys

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_api_conforms_to_openapi_document(client, tmp_path):
    options = {"checks": CHECKS, "phases": "examples,fuzzing", "max-examples": 25, "seed": 0}
    options |= {"request-timeout": 300, "suppress-health-check": "all"}
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{client.base_url}/openapi.json"]
    command += [f"--{name}={value}" for name, value in options.items()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(re.search(r"(\d+) generated", result.stdout)[1]) > 150
