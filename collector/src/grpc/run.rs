//! `RunService`.

use std::{fmt::Display, str::FromStr};

use gpucensus_model::{
    Value, hostlist,
    run::{Job, Library, Program, targets::Coverage},
    sheet::Encoding,
};
use gpucensus_proto::v1::{self, run_service_server::RunService};
use tonic::{Request, Response};

use super::{
    Answer, Grpc, Parts,
    inventory::{PART_BYTES, batches, read_encoding, send},
};
use crate::{Error, query::run::Groups};

#[tonic::async_trait]
impl RunService for Grpc {
    type CanRunStream = Parts<v1::AnswerPart>;
    type TargetsStream = Parts<v1::AnswerPart>;
    type PlanDriverStream = Parts<v1::AnswerPart>;

    async fn can_run(&self, request: Request<v1::CanRunRequest>) -> Answer<Self::CanRunStream> {
        let mut request = request.into_inner();
        let ((filter, at), encoding) = (self.select(request.selector.take())?, read_encoding(request.encoding)?);
        Ok(parts(self.0.can_run(read_job(request)?, filter, at).await?.into(), encoding))
    }

    async fn targets(&self, request: Request<v1::TargetsRequest>) -> Answer<Self::TargetsStream> {
        let v1::TargetsRequest { selector, encoding, native } = request.into_inner();
        let ((filter, at), encoding) = (self.select(selector)?, read_encoding(encoding)?);
        let coverage = if native { Coverage::Exact } else { Coverage::Fewest };
        Ok(parts(self.0.targets(coverage, filter, at).await?, encoding))
    }

    async fn plan_driver(&self, request: Request<v1::PlanDriverRequest>) -> Answer<Self::PlanDriverStream> {
        let v1::PlanDriverRequest { selector, encoding, driver } = request.into_inner();
        let ((filter, at), encoding) = (self.select(selector)?, read_encoding(encoding)?);
        Ok(parts(self.0.plan_driver(parse(driver)?, filter, at).await?, encoding))
    }
}

fn read_job(request: v1::CanRunRequest) -> Result<Job, Error> {
    let (cuda, memory) = (request.cuda.map(parse).transpose()?, request.memory.map(parse).transpose()?);
    if request.libraries.is_empty() {
        return Ok(Job::described(request.arch.map(parse).transpose()?.as_ref(), cuda, memory)?);
    }
    if request.arch.is_some() {
        return Err(Error::Invalid("give libraries or arch, not both".into()));
    }
    let libraries: Vec<Library> =
        request.libraries.into_iter().map(TryInto::try_into).collect::<Result<_, _>>().map_err(invalid)?;
    let program = Program::new(libraries).ok_or_else(|| invalid("no library has a container"))?;
    Ok(Job::of_program(cuda.into_iter().fold(program, Program::with_cuda), memory))
}

fn parse<T: FromStr<Err: Display>>(text: String) -> Result<T, Error> {
    text.parse().map_err(invalid)
}

fn invalid(cause: impl Display) -> Error {
    Error::Invalid(cause.to_string())
}

fn parts(answer: Groups, encoding: Option<Encoding>) -> Response<Parts<v1::AnswerPart>> {
    let conclusion = v1::Conclusion {
        holds: answer.holds,
        sentence: answer.conclusion.clone(),
        hosts: hostlist::fold(&answer.hosts),
    };
    let mut head = Some(v1::AnswerHead {
        columns: answer.headings().iter().map(Into::into).collect(),
        total: answer.rows.len() as u64,
        notes: Some((&answer.notes).into()),
        conclusion: Some(conclusion),
        total_row: None,
    });
    let mut part = move |rows, encoded| v1::AnswerPart { head: head.take(), rows, encoded };
    let Some(encoding) = encoding else {
        let row = |(values, nodes): (Vec<Value<'_>>, Vec<_>)| {
            values.into_iter().chain([hostlist::fold(nodes).into()]).collect()
        };
        return send(batches::<v1::Row>(answer.rows.into_iter().map(row)).map(move |rows| part(rows, Vec::new())));
    };
    let pieces: Vec<_> = answer.encode(encoding).chunks(PART_BYTES).map(<[u8]>::to_vec).collect();
    send(pieces.into_iter().map(move |bytes| part(Vec::new(), bytes)))
}
