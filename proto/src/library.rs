//! The GPU code that a client found in a job's files, between the model and the wire.

use std::collections::BTreeMap;

use gpucensus_model::{
    ParseError,
    run::{Container, Image, Library, Toolkit},
};

use crate::v1;

impl From<&Library> for v1::Library {
    fn from(library: &Library) -> Self {
        Self {
            name: library.name.clone(),
            shared: library.shared,
            cpu_arch: library.cpu_arch.as_deref().map(Into::into),
            cuda: library.cuda().map(|cuda| cuda.to_string()),
            zstd: library.zstd,
            containers: to_wire(&library.containers),
            relocatable: to_wire(&library.relocatable),
        }
    }
}

impl TryFrom<v1::Library> for Library {
    type Error = ParseError;

    fn try_from(library: v1::Library) -> Result<Self, ParseError> {
        Ok(Self {
            name: library.name,
            shared: library.shared,
            cpu_arch: library.cpu_arch.map(Into::into),
            toolkit: library.cuda.map(|cuda| cuda.parse()).transpose()?.map_or(Toolkit::Unread, Toolkit::Known),
            zstd: library.zstd,
            containers: from_wire(library.containers)?,
            relocatable: from_wire(library.relocatable)?,
        })
    }
}

fn to_wire(containers: &BTreeMap<Container, usize>) -> Vec<v1::Container> {
    let container = |(container, &count): (&Container, &usize)| v1::Container {
        images: container.0.iter().map(|image| image.exact_name()).collect(),
        count: count.try_into().unwrap_or(u32::MAX),
    };
    containers.iter().map(container).collect()
}

fn from_wire(containers: Vec<v1::Container>) -> Result<BTreeMap<Container, usize>, ParseError> {
    let container = |wire: v1::Container| {
        let images = wire.images.iter().map(|name| name.parse::<Image>()).collect::<Result<_, _>>()?;
        Ok((Container(images), wire.count.max(1) as usize))
    };
    containers.into_iter().map(container).collect()
}
