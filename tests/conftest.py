pytest_plugins = ["tests.clickhouse", "tests.kafka", "tests.harness"]
