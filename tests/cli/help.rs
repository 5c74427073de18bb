//! The help, and how arguments are read.

use crate::binary::Sandbox;

#[test]
fn the_help_of_every_command_has_an_example_of_it() {
    let (sandbox, mut commands, mut seen) = (Sandbox::new(), vec![String::new()], 0);
    while let Some(command) = commands.pop() {
        let help = sandbox.run(&format!("{command}--help")).ok().stdout;
        let examples = help.split_once("\nExample").unwrap_or_default().1;
        assert!(examples.contains(&format!("forebay {command}")), "{help}");
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.split_whitespace().next());
        commands
            .extend(names.filter(|name| *name != "help").map(|name| format!("{command}{name} ")));
        seen += 1;
    }
    assert!(seen >= 18, "only {seen} commands were found");
}

#[test]
fn a_flag_whose_value_is_optional_leaves_the_next_argument_alone() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "a,b\n,\n1,2\n");
    assert_eq!(sandbox.run("copy --skip-empty-rows a.csv -").ok().stdout, "a,b\n1,2\n");
    assert_eq!(sandbox.run("copy --skip-empty-rows=false a.csv -").ok().stdout, "a,b\n,\n1,2\n");
    sandbox.run("stats --watch missing.db").exits(1, &["missing.db"]);
}
