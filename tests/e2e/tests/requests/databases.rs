use tracelet_e2e::*;

use super::{Recording, client, program, seconds, tally, text, wait_until};

fn outcome(event: &Value) -> String {
    format!("{} {}", text(event, "route"), text(event, "error")).trim().into()
}

/// Both sides show these counts, with and without TLS, and the delay of the request with the route `slow`.
fn assert_counts(events: &[Value], protocol: &str, methods: &[&str], slow: &str, counts: Value) {
    let events = Vec::from_iter(events.iter().filter(|event| methods.contains(&text(event, "method"))).cloned());
    for (side, tls) in [("client", false), ("server", false), ("client", true), ("server", true)] {
        let wanted = json!({"protocol": protocol, "side": side, "tls": tls, "unanswered": null, "unfinished": null});
        assert_eq!(tally(&events, wanted.clone(), outcome), counts, "{wanted}");
        let delayed = events.iter().find(|event| includes(event, &wanted) && event["route"] == slow).unwrap();
        assert!(seconds(delayed) >= 2.0, "{delayed}");
    }
}

#[test]
fn redis() {
    on_each_node(|node| {
        let namespace = Namespace::new("redis");
        let script = "exec redis-server --save '' --protected-mode no --tls-port 6380 --tls-cert-file /opt/tls.crt \
            --tls-key-file /opt/tls.key --tls-auth-clients no";
        let (address, helper) = (program(&namespace, "redis", node, script).start().ipv4(), client(&namespace, node));
        wait_until(&helper, &format!("redis-cli -h {address} ping"));
        let recording = Recording::start(&namespace, node);
        for to in [format!("-h {address}"), format!("-h {address} -p 6380 --tls --insecure")] {
            let said = helper.sh(&format!(
                "redis-benchmark {to} -n 1000 -c 25 -P 4 -r 99999 set cart:__rand_int__ secret | grep -o '[0-9]* requests completed'
                 redis-cli {to} set one secret; redis-cli {to} lpush one secret; redis-cli {to} blpop none 2"
            ));
            assert!(said.starts_with("1000 requests completed\nOK\nWRONGTYPE"), "{said}");
        }
        let counts = json!({"cart:{id}": 1000, "one": 1, "one WRONGTYPE": 1, "none": 1});
        assert_counts(&recording.stop().0, "redis", &["SET", "LPUSH", "BLPOP"], "none", counts);
    });
}

#[test]
fn postgresql() {
    on_each_node(|node| {
        let namespace = Namespace::new("postgres");
        let script = "initdb --no-sync -A trust -D /tmp/db && echo 'host all all all trust' >/tmp/db/pg_hba.conf && \
            exec postgres -D /tmp/db -h '*' -k /tmp -F -c jit=off -l -c ssl_cert_file=/opt/tls.crt -c ssl_key_file=/opt/tls.key";
        let server =
            program(&namespace, "db", node, script).container(json!({"securityContext": {"runAsUser": 999}})).start();
        let (address, helper) = (server.ipv4(), client(&namespace, node));
        wait_until(&helper, &format!("pg_isready -h {address}"));
        let recording = Recording::start(&namespace, node);
        for mode in ["disable", "require"] {
            let said = helper.sh(&format!(
                r#"export PGHOST={address} PGUSER=postgres PGSSLMODE={mode}
                printf '\\set id random(1, 999)\nSELECT length(\047secret\047), :id::int;\n' >/tmp/query
                for way in simple extended prepared; do pgbench -n -c 10 -t 100 -M $way -f /tmp/query | grep -o 'processed: .*'; done
                psql -v VERBOSITY=sqlstate -qAt -c 'SELECT pg_sleep(2)' -c "SELECT 'secret'::int" 2>&1 || true"#
            ));
            assert_eq!(
                said.split_whitespace().collect::<Vec<_>>().join(" "),
                "processed: 1000/1000 ".repeat(3) + "ERROR: 22P02"
            );
        }
        let counts = json!({"SELECT length(?), ?::int;": 3000, "SELECT pg_sleep(?)": 1, "SELECT ?::int 22P02": 1});
        assert_counts(&recording.stop().0, "postgres", &["SELECT"], "SELECT pg_sleep(?)", counts);
    });
}

#[test]
fn mariadb() {
    on_each_node(|node| {
        let namespace = Namespace::new("mariadb");
        let script = "mkdir -p /tmp/db/mysqlslap && exec mariadbd --no-defaults -u root --datadir /tmp/db --socket /tmp/socket \
            --skip-grant-tables --skip-name-resolve --skip-innodb --default-storage-engine=MyISAM --connect-timeout=600 \
            --ssl-cert /opt/tls.crt --ssl-key /opt/tls.key";
        let (address, helper) = (program(&namespace, "db", node, script).start().ipv4(), client(&namespace, node));
        wait_until(&helper, &format!("mariadb-admin --no-defaults -h {address} ping"));
        let recording = Recording::start(&namespace, node);
        for tls in ["--skip-ssl", "--ssl"] {
            let said = helper.sh(&format!(
                r#"to='--no-defaults -h {address} {tls}'
                mariadb-slap $to -c 25 --number-of-queries 1000 -q "SELECT 'secret', 1 UNION SELECT \"secret\", 2" | grep Average.n
                mariadb $to -e "SELECT SLEEP(2); SELECT 1 FROM mysqlslap.nope" 2>&1 | grep -o 'ERROR.*)'"#
            ));
            assert!(said.contains("queries per client: 40\nERROR 1146 (42S02)"), "{said}");
        }
        let (events, _) = recording.stop();
        let counts =
            json!({"SELECT ? UNION SELECT ?": 1000, "SELECT SLEEP(?)": 1, "SELECT ? FROM mysqlslap.nope 42S02": 1});
        assert_counts(&events, "mysql", &["SELECT"], "SELECT SLEEP(?)", counts);
        assert_eq!(tally(&events, json!({"error": "42S02"}), |event| event["status"].to_string()), json!({"1146": 4}));
    });
}
