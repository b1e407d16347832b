use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::api::{GadgetConfigSpec, Trace};
use crate::config::Config;
use crate::event::Value;
use crate::gadgets::{self, Gadget, find, params};
use crate::spec::ValidSpec;

fn keeps(gadget: &str, expression: &str, event: &serde_json::Value) -> bool {
    let gadget = find(gadget).unwrap();
    let conditions = Condition::parse_all(expression, &gadget.schema()).unwrap();
    conditions.iter().all(|condition| condition.holds(&event.clone().into()))
}

#[track_caller]
fn check(gadget: &str, event: serde_json::Value, kept_by: &[&str], rejected_by: &[&str]) {
    kept_by.iter().for_each(|expression| assert!(keeps(gadget, expression, &event), "{expression}"));
    rejected_by.iter().for_each(|expression| assert!(!keeps(gadget, expression, &event), "{expression}"));
}

fn mistake(gadget: &str, expression: &str) -> String {
    Condition::parse_all(expression, &find(gadget).unwrap().schema()).unwrap_err()
}

#[test]
fn each_operator_compares_text() {
    check(
        "opensnoop",
        json!({"path": "/etc/a,b|c", "comm": "cat", "flags": ["O_RDONLY", "O_CLOEXEC"]}),
        &[
            "",
            "path^=/var|/etc",
            "path$='|c'",
            r"path==/etc/a\,b\|c",
            r#"path == "/etc/a,b|c" , COMM = cat,"#,
            r"path~^/(var|etc)/a\,",
            "path!~'x{1,2}'",
            "'comm!=sh|bash'",
            "comm>=cat,comm<dog",
            "flags==o_cloexec",
            "flags!=O_CREAT",
            "proc.comm==cat,fname^=/etc",
        ],
        &["path^=/ETC", "comm!=sh|cat", "flags!=O_CLOEXEC", "comm==ca", "comm==cat,path^=/var", "comm>cat"],
    );
}

#[test]
fn values_take_their_fields_form() {
    check(
        "fsslower",
        json!({"latency": 10_500, "bytes": 4096, "err": 2, "op": "W", "timestamp": 1_000_000_000}),
        &["latency>10ms", "latency>=10.5 MS", "latency==10500", "latency<10500001ns", "bytes==4Ki", "bytes>0xfff"],
        &["latency>10.5ms", "latency==10500001ns", "bytes>4KiB", "err==EPERM", "op==read", "time>1970-01-01T00:00:01Z"],
    );
    check("execsnoop", json!({"ret": -2}), &["ret==enoent", "ret<0", "ret==-2", "error!=0"], &["ret!=EPERM|ENOENT"]);
    check("ebpftop", json!({"totalCpuUsage": 0.5}), &["totalCpuUsage>0.25"], &["totalCpuUsage>=1"]);
    check(
        "tcpconnect",
        json!({"dst": {"addr": "10.1.2.3", "port": 443}, "src": {"addr": "fd00::1"}}),
        &["dst.addr==10.0.0.0/8", "dst.addr==10.1.2.3", "src.addr==fd00::/8", "dst.port==80|443", "dst.addr^=10.1."],
        &["dst.addr!=10.0.0.0/8|fd00::/8", "dst.addr==10.1.2.4", "src.addr==0.0.0.0/0", "dst.port!=443"],
    );
    check(
        "dns",
        json!({"name": "Db.Shop.svc.", "rcode": "Non-Existent Domain", "addresses": ["192.0.2.7", "2001:db8::7"]}),
        &["name==db.shop.svc", "name$=.svc.", "name~svc$", "rcode==nxdomain", "addresses==2001:db8::/32"],
        &["name==db.shop", "rcode==no error", "addresses!=192.0.2.0/24"],
    );
}

#[test]
fn labels_and_the_members_of_a_lists_items_can_be_named() {
    check(
        "execsnoop",
        json!({
            "k8s": {"podName": "web-0", "podLabels": {"app.kubernetes.io/name": "web"}},
            "ancestors": [{"pid": 7, "comm": "sh"}, {"pid": 1, "comm": "nginx"}],
        }),
        &["pod^=web-", "labels.app.kubernetes.io/name==web", "labels$=/name=web", "ancestors.comm==nginx"],
        &["k8s.podLabels.tier==db", "ancestors.pid>7", "ancestors.comm!=sh"],
    );
}

#[test]
fn an_absent_text_is_empty_and_an_absent_number_equals_none() {
    check(
        "opensnoop",
        json!({}),
        &["path==", "path==''", "truncated==false", "fd!=0", "origin!=probe"],
        &["path!=", "fd==0", "fd<3", "flags==O_RDONLY", "origin==exec"],
    );
}

#[test]
fn a_mistake_names_its_position_and_cause() {
    for (expression, message) in [
        ("err!=0,pth^=/etc", r#"at position 8: there is no field "pth"; did you mean "path"?"#),
        ("é==1", "at position 1: there is no field"),
        ("comm==é,err", "at position 12: expected one of =="),
        ("err!=0,,pid==1", "at position 8: expected the name of a field"),
        ("err==ENOPE", r#"at position 6: expected a number, or a name such as ENOENT, not "ENOPE""#),
        ("modeRaw==0644", "0o644"),
        ("pid<1|2", "at position 7: only == != ^= and $= take alternatives"),
        ("pid~1", "at position 4: pid takes only"),
        ("path^=", "at position 7: expected a value"),
        ("comm!=a|", "at position 9: expected a value"),
        ("path~(", "not a regular expression (unclosed group)"),
        (r"path~\w{999}", "not a regular expression"),
        ("path=='a", "this quote is not closed"),
        ("path=='a'b", "expected a comma"),
        ("origin!=probes", "expected one of entrypoint, exec, probe, hook"),
        ("ancestors==sh", "name a member"),
        ("comm!=a && pid == 1", "join conditions with a comma"),
        ("comm!=a|comm!=b", "join conditions with a comma"),
        (&"pid==1,".repeat(17), "conditions in where: 17 is over the limit of 16"),
        (&"x".repeat(1025), "bytes in where: 1025 is over the limit of 1024"),
    ] {
        let error = mistake("opensnoop", expression);
        assert!(error.contains(message), "{expression}: {error}");
    }
}

#[test]
fn a_restriction_is_never_ignored() {
    let error = |gadget, given: &[(&str, &str)]| params(find(gadget).unwrap(), given).unwrap_err();
    assert_eq!(error("opensnoop", &[("wehre", "err!=0")]), r#"Unknown parameter "wehre"; did you mean "where"?"#);
    assert_eq!(error("profile", &[("where", "pid==1")]), r#"profile has no events or rows, so it takes no "where""#);
    assert!(error("execsnoop", &[("where", "origin!=probe"), ("ancestry", "false")]).contains("turned off"));
    assert!(error("execsnoop", &[("redact", "")]).contains("expected true, false or"));
    let implied = params(find("opensnoop").unwrap(), &[("where", "fullPath^=/etc"), ("by", "user")]).unwrap();
    assert!(implied.flag("paths") && implied.flag("ancestry") && !implied.flag("stack"));
}

fn valid(namespace: &str, parameters: serde_json::Value, config: serde_json::Value) -> ValidSpec {
    let spec = json!({"gadget": "execsnoop", "parameters": parameters});
    let trace: Trace = serde_json::from_value(json!({"metadata": {"namespace": namespace}, "spec": spec})).unwrap();
    let config: GadgetConfigSpec = serde_json::from_value(config).unwrap();
    ValidSpec::new(&trace, &Config::from_spec(&config, "gadget").unwrap()).unwrap()
}

#[test]
fn an_enforced_parameter_can_be_tightened_but_not_overridden() {
    let config = json!({"enforcedParameters": {"*": {"redact": true}, "execsnoop": {"where": "uid!=0,"}}});
    let loose = valid("shop", json!({"Redact": false}), config.clone());
    let params = loose.params(&[("where".into(), "comm==sh".into())].into()).unwrap();
    assert_eq!((params.text(REDACT), params.text(WHERE)), (Some("true"), Some("uid!=0,comm==sh")));
    assert_eq!(params.warnings(), [r#"The GadgetConfig enforces another value of parameter "redact""#]);
    assert!(loose.params(&[("where".into(), "x==1".into())].into()).unwrap_err().contains("position 1:"));

    let strict = valid("shop", json!({"redact": "pin[0-9]+"}), config).params(&Default::default()).unwrap();
    assert_eq!((strict.text(REDACT), strict.warnings().len()), (Some("pin[0-9]+"), 0));
}

#[test]
fn only_an_admin_namespace_gets_the_host() {
    let host = |namespace, parameters, config| {
        valid(namespace, parameters, config).params(&Default::default()).map(|params| params.flag("host"))
    };
    assert_eq!(host("gadget", json!({"host": true}), json!({})), Ok(true));
    assert!(host("shop", json!({"HOST": "t"}), json!({})).unwrap_err().contains("not an admin namespace"));
    assert_eq!(host("shop", json!({}), json!({"defaultParameters": {"execsnoop": {"host": true}}})), Ok(false));
}

fn redacted(gadget: &Gadget, redact: &str, event: serde_json::Value) -> serde_json::Value {
    let mut event = Value::from(event);
    Redactor::parse(redact).unwrap().unwrap().apply(&gadget.schema(), &mut event);
    serde_json::to_value(event).unwrap()
}

/// Items are parted by `|`.
fn command(redact: &str, line: &str) -> String {
    let event = redacted(&gadgets::execsnoop::GADGET, redact, json!({"args": Vec::from_iter(line.split('|'))}));
    Vec::from_iter(event["args"].as_array().unwrap().iter().map(|item| item.as_str().unwrap())).join("|")
}

#[test]
fn the_usual_secrets_of_a_command_line_are_masked() {
    for (line, expected) in [
        ("app|--password|a b|--port|80", "app|--password|***|--port|80"),
        ("app|--db-Password=a b,c=d|x", "app|--db-Password=***|x"),
        ("env|KEY=x|PGPASSWORD=y|apiKey=z|LANG=C", "env|KEY=***|PGPASSWORD=***|apiKey=***|LANG=C"),
        ("java|-Dspring.datasource.password=x", "java|-Dspring.datasource.password=***"),
        ("psql|postgres://bob:p@s/s@db:5432/shop", "psql|postgres://bob:***@db:5432/shop"),
        ("git|https://abc123@example.com/r", "git|https://***@example.com/r"),
        ("app|bob:pw@tcp(db)/shop", "app|bob:***@tcp(db)/shop"),
        ("curl|http://a/?token=x&page=2", "curl|http://a/?token=***&page=2"),
        ("curl|-H|Authorization: Bearer abc|-u|bob:pw", "curl|-H|Authorization: ***|-u|***"),
        (r#"curl|-d|{"user":"bob","password":"a \"b"}"#, r#"curl|-d|{"user":"bob","password":"***"}"#),
        ("/bin/mysql|-uroot|-pa b|shop", "/bin/mysql|-uroot|-p***|shop"),
        ("sh|-c|TOKEN=a run --secret 'b c' -v", "sh|-c|TOKEN=*** run --secret '***' -v"),
        ("sh|-c|curl -H 'Cookie: a=b; c=d' http://a", "sh|-c|curl -H 'Cookie: ***' http://a"),
        ("sh|-c|redis-cli -a pw ping; sshpass -p pw ssh", "sh|-c|redis-cli -a *** ping; sshpass -p *** ssh"),
        ("app|eyJhbGciOiJIUzI1NiJ9.e30.c2ln|ghp_0123456789abcdef", "app|***|***"),
        ("mount|-o|user=bob,pass=a,b,vers=3", "mount|-o|user=bob,pass=***,vers=3"),
    ] {
        assert_eq!(command("true", line), expected);
    }
}

#[test]
fn what_only_resembles_a_secret_stays() {
    for line in [
        "cat|/var/run/secrets/kubernetes.io/serviceaccount/token|/etc/passwd",
        "app|--password-file|/run/pw|--token-path=/t|--keyboard=us|PWD=/srv||",
        "mkdir|-p|/tmp/x",
        "curl|http://example.com:8080/a?b=c",
    ] {
        assert_eq!(command("yes", line), line);
    }
}

#[test]
fn other_fields_are_masked_but_not_the_containers_names() {
    let event = json!({"k8s": {"podName": "pin1"}, "data": "user=bob,password=a b,,c,vers=3", "source": "//a/pin22"});
    assert_eq!(
        redacted(&gadgets::mountsnoop::GADGET, "pin[0-9]*", event),
        json!({"k8s": {"podName": "pin1"}, "data": "user=bob,password=***,vers=3", "source": "//a/***"})
    );
}

#[test]
fn neither_where_nor_an_expression_of_ones_own_can_guess_a_secret() {
    assert_eq!(command("hunter2 after", "sh|-c|a PASSWORD=hunter2 after"), "sh|-c|a PASSWORD=*** after");
    let gadget = &gadgets::execsnoop::GADGET;
    let query = gadget.query(&params(gadget, &[(REDACT, "true"), (WHERE, "args~hunter")]).unwrap()).unwrap();
    assert!(!query.sift(&mut json!({"args": ["--password", "hunter2"]}).into()));
    assert!(query.sift(&mut json!({"args": ["--user", "hunter2"]}).into()));
}

proptest! {
    #![proptest_config(crate::seeded_cases())]

    #[test]
    fn any_expression_is_read_or_refused_in_one_line(
        expression in r#"((path|pid|err|labels\.é|é)? ?[=!<>~^$]{0,2}[-0-9é\\|'" (\n]{0,5},?){0,3}"#,
    ) {
        match Condition::parse_all(&expression, &gadgets::opensnoop::GADGET.schema()) {
            Ok(conditions) => conditions.iter().for_each(|it| _ = it.holds(&json!({"path": "é", "pid": 1}).into())),
            Err(message) => prop_assert!(!message.contains(char::is_control), "{message:?}"),
        }
    }

    #[test]
    fn a_secret_is_masked_whatever_stands_around_it(
        around in prop::collection::vec(r#"(key|-c|--pass|mysql|://|[=:@ é"'\\,\n]){0,6}"#, 0..4),
        secret in "[A-Z]{6}",
    ) {
        let line = format!("{0}|--password|{secret}|TOKEN={secret}|{0}", around.join("|"));
        let masked = command("true", &line);
        prop_assert!(!masked.contains(&secret), "{masked}");
        prop_assert_eq!(masked.split('|').count(), line.split('|').count());
    }
}
