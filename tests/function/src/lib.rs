//! A function whose routes do what the tests of serving need. The last segment of the path picks
//! one, and the query holds its arguments, each of which has a default. A route that meets an error
//! answers 500 with its text, such as `error[kernel-fault]: ...`.

mod code;
mod gpu;
mod loops;
mod process;
mod processor;
mod query;
mod store;

use warpbox::http::{Body, Request, Response, Result, StatusCode};

use crate::query::Query;

warpbox::http::function!(handle);

fn handle(request: Request<Body>) -> Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let query = Query::new(head.uri.query().unwrap_or_default());
    let answer = match head.uri.path().rsplit('/').next().unwrap_or_default() {
        "echo" => return Ok(Response::new(body)),
        "stream" => return Ok(Response::new(process::stream(&query))),
        "headers" => return process::with_headers(body),
        "request" => Ok(process::describe(&head.method, &head.uri, &head.headers)),
        "compile" => gpu::compile(body),
        "kernels" => processor::kernels(&query, body),
        "cuda" => code::cuda(body),
        "ptx" => code::ptx(&query, body),
        "count" => process::count(body),
        "" | "hello" => Ok("hello".into()),
        route => text(route, &query),
    };
    Ok(match answer {
        Ok(text) => Response::new(text.into()),
        Err(error) => {
            Response::builder().status(StatusCode::INTERNAL_SERVER_ERROR).body(error.to_string().into())?
        }
    })
}

fn text(route: &str, query: &Query) -> Result<String> {
    match route {
        "check" => gpu::check(query),
        "fault" => gpu::fault(query),
        "hang" => gpu::hang(),
        "flood" => gpu::flood(query),
        "fill" => gpu::fill(query),
        "churn" => gpu::churn(query),
        "hoard" => gpu::hoard(query),
        "hold" => gpu::hold(query),
        "variable" => gpu::variable(query),
        "leftovers" => gpu::leftovers(query),
        "work" => gpu::work(query),
        "modules" => gpu::modules(query),
        "printf" => gpu::printf(query),
        "limits" => Ok(format!("{:?}", warpbox::limits())),
        "put" => store::put(query),
        "get" => store::get(query),
        "remove" => store::remove(query),
        "plan" => store::plan(query),
        "load" => store::load(query),
        "spin" => process::spin(query),
        "burn" => processor::burn(query),
        "shift" => processor::shift(query),
        "prove" => processor::prove(query),
        "download" => processor::download(query),
        "sleep" => process::sleep(query),
        "recurse" => Ok(process::recurse(0).to_string()),
        "grow" => process::grow(),
        "panic" => panic!("as asked"),
        "visits" => Ok(process::visits().to_string()),
        "log" => process::log(query),
        "env" => Ok(std::env::var(query.text("name"))?),
        "read" => Ok(std::fs::read_to_string(query.text("path"))?),
        "write" => Ok(std::fs::write(query.text("path"), "written").map(|()| "written".into())?),
        "fetch" => process::fetch(query),
        _ => Err(format!("there is no route `{route}`").into()),
    }
}
