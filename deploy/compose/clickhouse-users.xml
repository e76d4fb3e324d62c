<!-- Whoever can open Grafana can run any query as this user, so it reads scores and no transcript. -->
<clickhouse>
  <users>
    <grafana>
      <password from_env="GRAFANA_STORE_PASSWORD"/>
      <networks><ip>::/0</ip></networks>
      <profile>default</profile>
      <quota>default</quota>
      <grants>
        <query>GRANT SELECT ON shadow.comparisons</query>
        <query>GRANT SELECT ON shadow.pairs</query>
        <query>GRANT SELECT ON shadow.samples</query>
      </grants>
    </grafana>
  </users>
</clickhouse>
