//! `serve` and `deploy` of a project's folder, which build it first.

use crate::support::{Project, Served, warpbox, with_tools};

/// A function in C that answers with these words, and then its variable `WHO`.
fn greeter(project: Project, words: &str) -> Project {
    let source = format!(
        r#"#include <stdlib.h>
        #include <warpbox/http.h>
        wb_status wb_serve(wb_request *request, wb_response *response) {{
            (void)request;
            return wb_response_printf(response, "{words} %s", getenv("WHO"));
        }}"#
    );
    project.write("main.c", source)
}

#[test]
fn a_project_is_built_and_deployed_with_no_flags() {
    let project = greeter(Project::new("c", true), "hello");
    let manifest = project.read("warpbox-guest.toml") + "[deploy]\nenv = { WHO = 'world' }\npublic = true\n";
    let project = project.write("warpbox-guest.toml", manifest);
    let served = Served::start(with_tools("serve --device cpu").arg(&project.root));
    assert_eq!(served.ask("GET", "/", ""), (200, "hello world".into()));

    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("warpbox.toml");
    std::fs::write(&config, "").unwrap();
    let server = Served::start(warpbox("serve --device cpu --config").arg(config));
    let as_operator = |args: &str| {
        let mut command = with_tools(args).env("WARPBOX_SERVER", &server.url);
        command.0.current_dir(&project.root);
        command.env("WARPBOX_KEY_FILE", folder.path().join("operator.key"))
    };
    as_operator("tenant add acme").run().succeeds();
    let deploy = as_operator("deploy").env("WARPBOX_TENANT", "acme");
    let project = greeter(project, "goodbye");
    deploy.run().succeeds();
    let name = project.root.file_name().unwrap().to_str().unwrap().to_lowercase().replace(' ', "-");
    assert_eq!(server.ask("GET", &format!("/acme/{name}"), ""), (200, "goodbye world".into()));
}
