<clickhouse>
  <profiles>
    <default/>
    <locked><readonly>1</readonly></locked>
    <on_the_fly><apply_mutations_on_fly>1</apply_mutations_on_fly></on_the_fly>
  </profiles>
  <users>
    <default><password/><profile>default</profile></default>
    <locked><password>locked-secret</password><profile>locked</profile></locked>
    <on_the_fly><password/><profile>on_the_fly</profile></on_the_fly>
    <no_tables>
      <password/>
      <profile>default</profile>
      <grants><query>GRANT SELECT ON system.*</query></grants>
    </no_tables>
    <filtered>
      <password/>
      <profile>default</profile>
      <databases><policed><code_observations><filter>value > 3</filter></code_observations></policed></databases>
    </filtered>
    <holder>
      <password/>
      <profile>default</profile>
      <grants>
        <query>GRANT SELECT ON *.*</query>
        <query>GRANT CREATE TABLE, DROP TABLE, INSERT, ALTER DELETE ON holder.*</query>
        <query>GRANT TABLE ENGINE ON MergeTree, TABLE ENGINE ON ReplacingMergeTree</query>
      </grants>
    </holder>
    <no_parts>
      <password>no-parts-secret</password>
      <profile>default</profile>
      <grants>
        <query>GRANT SELECT ON *.*</query>
        <query>REVOKE SELECT ON system.parts</query>
      </grants>
    </no_parts>
  </users>
</clickhouse>
