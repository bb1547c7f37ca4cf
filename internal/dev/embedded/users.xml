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
    <guarded>
      <password/>
      <profile>default</profile>
      <access_management>1</access_management>
      <databases>
        <guarded>
          <code_observations><filter>value > 3</filter></code_observations>
          <build_observations><filter>value > 30</filter></build_observations>
          <support_observations><filter>metric_date &lt; today()</filter></support_observations>
        </guarded>
      </databases>
    </guarded>
    <guarded_blind>
      <password/>
      <profile>default</profile>
      <grants>
        <query>GRANT SELECT ON guarded.*</query>
        <query>GRANT SELECT ON system.parts</query>
      </grants>
      <databases>
        <guarded>
          <code_observations><filter>value > 3</filter></code_observations>
          <build_observations><filter>value > 30</filter></build_observations>
        </guarded>
      </databases>
    </guarded_blind>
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
    <no_log>
      <password></password>
      <profile>default</profile>
      <grants>
        <query>GRANT SELECT ON *.*</query>
        <query>REVOKE SELECT ON system.query_log</query>
      </grants>
    </no_log>
    <!-- Of the system tables, it has only what the manual asks for. -->
    <narrow>
      <password></password>
      <profile>default</profile>
      <grants>
        <query>GRANT SELECT ON *.*</query>
        <query>REVOKE SELECT ON system.*</query>
        <query>GRANT SELECT ON system.parts</query>
        <query>GRANT SELECT(type, event_date, event_time, event_time_microseconds, log_comment, tables, used_functions, used_aggregate_functions, used_table_functions, used_dictionaries, query_cache_usage) ON system.query_log</query>
      </grants>
    </narrow>
  </users>
</clickhouse>
