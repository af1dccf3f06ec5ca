//! Follows each model's SQL, parents first, down to named columns.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};

use bokashi_lineage::{Flow, Relation, Rest, Tables, Variation, trace};
use bokashi_policy::{Catalog, Name};

use crate::Project;
use crate::binding::{Place, Subject, folded};
use crate::branches::Branches;
use crate::fetches::{Fetches, Named};
use crate::node::Node;

const EPHEMERAL_PREFIX: &str = "__dbt__cte__";
pub(crate) const UNSEEN_BRANCH: &str = "a full refresh runs other SQL for it than other runs do";

pub(crate) struct Traced<'p> {
    pub subject: Subject<'p>,
    pub columns: Vec<TracedColumn>,
    /// Whether it may have further columns, which nothing lists.
    pub is_partial: bool,
    /// What its SQL gives, for a model.
    pub query: Option<Relation>,
    /// The subjects that its SQL names.
    pub reads: BTreeSet<usize>,
    /// What its Jinja reads from the database and writes into its SQL.
    pub inlined: Flow,
    has_known_order: bool,
}

pub(crate) struct TracedColumn {
    pub name: String,
    /// `None` in a source or a seed.
    pub flow: Option<Flow>,
    /// Whether only an earlier build of the model has it.
    pub is_leftover: bool,
}

impl Traced<'_> {
    /// As it is known before any SQL is read.
    fn listed<'p>(subject: Subject<'p>, catalog: &Catalog) -> Traced<'p> {
        let listed = subject.listed(catalog);
        let (is_partial, has_known_order) = (listed.is_none(), listed.is_some());
        let (columns, reads, inlined) = Default::default();
        let mut traced = Traced { subject, columns, is_partial, query: None, reads, inlined, has_known_order };
        let documented = || traced.subject.nodes.iter().flat_map(|node| node.columns.keys());
        let names = listed
            .unwrap_or_else(|| BTreeSet::from_iter(documented()).into_iter().map(|it| unquoted(it).into()).collect());
        traced.columns = names.into_iter().map(|name| TracedColumn { name, flow: None, is_leftover: false }).collect();
        traced
    }

    pub fn positions(&self, name: &str) -> impl Iterator<Item = usize> {
        let name = name.to_lowercase();
        let is_named =
            move |own: &str| own.eq_ignore_ascii_case(&name) || (!own.is_ascii() && own.to_lowercase() == name);
        (0..self.columns.len()).filter(move |&at| is_named(&self.columns[at].name))
    }

    /// What a query finds in it once it is built.
    fn relation(&self, index: usize) -> Relation {
        let keeps_rows = self.subject.maker().is_some_and(Node::keeps_rows);
        let columns = self.columns.iter().filter(|column| keeps_rows || !column.is_leftover);
        let relation = Relation::of_table(index, columns.map(|column| column.name.as_str()), self.is_partial);
        if self.has_known_order { relation } else { relation.in_any_order() }
    }

    /// Until now, `columns` are those of the last build.
    fn take_columns_of(&mut self, query: Relation) {
        let (old, was_listed) = (std::mem::take(&mut self.columns), !self.is_partial);
        let mut names = Vec::from_iter(query.columns.iter().map(|column| column.name.to_string()));
        // The engine has named the columns that the SQL does not.
        let fits = |(new, old): (&String, &TracedColumn)| new.is_empty() || folded(new) == folded(&old.name);
        let mut query = query;
        if was_listed && query.has_known_order() && names.len() == old.len() && names.iter().zip(&old).all(fits) {
            names = old.iter().map(|column| column.name.clone()).collect();
            query = query.renamed(&names);
        }
        let is_open = !query.rest.is_empty();
        let old_names = old.into_iter().map(|column| column.name).filter(|_| was_listed || is_open);
        // Columns that are added to a table come after those that it has.
        let keeps_order = was_listed && (is_open || self.subject.maker().is_some_and(Node::keeps_rows));
        let all: Vec<String> = match keeps_order {
            true => old_names.chain(names).collect(),
            false => names.into_iter().chain(old_names).collect(),
        };
        for name in all {
            if !name.is_empty() && self.positions(&name).next().is_none() {
                self.columns.push(TracedColumn::of(name, &query));
            }
        }
        let has_unnamed = query.columns.iter().any(|column| column.name.is_empty());
        self.has_known_order = keeps_order || (query.has_known_order() && !has_unnamed);
        self.is_partial = is_open && !was_listed;
        self.query = Some(query);
    }

    /// Why some of a model's columns cannot even be named.
    pub fn unnamed_columns(&self) -> Option<&Rest> {
        self.query.as_ref().filter(|_| self.is_partial)?.rest.first()
    }
}

impl TracedColumn {
    fn of(name: String, query: &Relation) -> TracedColumn {
        let flow = query.flow(&name);
        let is_leftover = flow.is_none();
        TracedColumn {
            name,
            flow: Some(flow.unwrap_or_else(|| Flow::unknown("its SQL no longer gives it"))),
            is_leftover,
        }
    }
}

/// A documented name may stand in the engine's quotes.
pub(crate) fn unquoted(name: &str) -> &str {
    name.trim_matches(['"', '`'])
}

struct Tracing<'p, 'c> {
    project: &'p Project,
    catalog: &'c Catalog,
    place: &'c Place<'c>,
    all: RefCell<Vec<Traced<'p>>>,
    /// By folded schema and name.
    by_name: RefCell<HashMap<[String; 2], Vec<usize>>>,
    by_id: HashMap<&'p str, usize>,
    branches: Branches<'p>,
    fetches: Fetches<'p>,
    current: Cell<usize>,
    /// What may go into the current model beyond its compiled SQL, and where.
    unseen: RefCell<Vec<(Variation, Flow)>>,
}

pub(crate) fn trace_all<'p>(project: &'p Project, catalog: &Catalog, place: &Place) -> Vec<Traced<'p>> {
    let mut tracing = Tracing {
        project,
        catalog,
        place,
        all: RefCell::default(),
        by_name: RefCell::default(),
        by_id: HashMap::new(),
        branches: Branches::of(project),
        current: Cell::new(0),
        fetches: Fetches::of(project),
        unseen: RefCell::default(),
    };
    for subject in place.subjects(project) {
        let ids = Vec::from_iter(subject.nodes.iter().map(|node| node.unique_id.as_str()));
        let index = tracing.add(subject);
        tracing.by_id.extend(ids.into_iter().map(|id| (id, index)));
    }
    tracing.parents_first().into_iter().for_each(|index| tracing.follow(index));
    let mut all = tracing.all.into_inner();
    name_sources(&mut all);
    all
}

/// Adds to each partial relation the columns that others read of it.
fn name_sources(all: &mut [Traced]) {
    let sources = |flow: &Flow| Vec::from_iter(flow.sources.iter().map(|(source, _)| source.clone()));
    let flows = all.iter().flat_map(|it| it.columns.iter().flat_map(|column| &column.flow).chain([&it.inlined]));
    let mut pending = Vec::from_iter(flows.flat_map(sources));
    while let Some(source) = pending.pop() {
        let traced = &mut all[source.table];
        if traced.is_partial && traced.positions(&source.column).next().is_none() {
            let name = source.column.to_string();
            let column = match &traced.query {
                Some(query) => TracedColumn::of(name, query),
                None => TracedColumn { name, flow: None, is_leftover: false },
            };
            pending.extend(column.flow.iter().flat_map(sources));
            traced.columns.push(column);
        }
    }
}

impl<'p> Tracing<'p, '_> {
    fn add(&self, subject: Subject<'p>) -> usize {
        let (mut all, [_, schema, name]) = (self.all.borrow_mut(), &subject.address);
        if !subject.maker().is_some_and(Node::is_ephemeral) {
            self.by_name.borrow_mut().entry([folded(schema), folded(name)]).or_default().push(all.len());
        }
        all.push(Traced::listed(subject, self.catalog));
        all.len() - 1
    }

    fn parents(&self, index: usize) -> Vec<usize> {
        let ids = self.all.borrow()[index].subject.model().map_or(&[][..], |node| &node.depends_on.nodes);
        ids.iter().filter_map(|id| self.by_id.get(id.as_str()).copied()).collect()
    }

    fn parents_first(&self) -> Vec<usize> {
        let (mut order, mut seen) = (Vec::new(), BTreeSet::new());
        let mut pending = Vec::from_iter((0..self.all.borrow().len()).map(|index| (index, false)));
        while let Some((index, are_parents_done)) = pending.pop() {
            if are_parents_done {
                order.push(index);
            } else if seen.insert(index) {
                pending.push((index, true));
                pending.extend(self.parents(index).into_iter().map(|parent| (parent, false)));
            }
        }
        order
    }

    fn follow(&self, index: usize) {
        let Some(node) = self.all.borrow()[index].subject.model() else { return };
        self.current.set(index);
        let (branches, fetched) = (self.branches.variation(node), self.fetches.of_node(node));
        let query = || {
            self.unseen.replace(vec![(branches.clone(), Flow::unknown(UNSEEN_BRANCH))]);
            if let Some(fetched) = &fetched {
                let flow = fetched.flow(self.project.dialect, self, &|name| self.named(name));
                self.unseen.borrow_mut().push((fetched.reach.clone(), flow.clone()));
                self.all.borrow_mut()[index].inlined = flow;
            }
            let query = match node.query() {
                Some(sql) => trace(&sql, self.project.dialect, self),
                None if node.is_sql() => Relation::unknown("the manifest lacks its compiled SQL"),
                None => Relation::unknown("it is not written in SQL"),
            };
            let query = if branches == Variation::Anything { query.in_any_order() } else { query };
            query.with_in_each(&self.unseen_where(|reach| *reach == Variation::Anything))
        };
        let first = query();
        self.all.borrow_mut()[index].take_columns_of(first);
        // A model that reads itself can be followed better now that its columns are known.
        if self.all.borrow()[index].reads.contains(&index) {
            let second = query();
            self.all.borrow_mut()[index].take_columns_of(second);
        }
    }

    fn unseen_where(&self, reaches: impl Fn(&Variation) -> bool) -> Flow {
        self.unseen.borrow().iter().filter(|(reach, _)| reaches(reach)).map(|(_, flow)| flow.clone()).collect()
    }

    /// A name that several nodes have means them all.
    fn named(&self, name: Named) -> Option<Relation> {
        let parents = self.parents(self.current.get());
        let found = match name {
            Named::This => vec![self.current.get()],
            Named::Node(name) => {
                let all = self.all.borrow();
                let is_named = |&index: &usize| {
                    all[index].subject.nodes.iter().any(|node| [node.alias(), &node.name].contains(&name))
                };
                // dbt lists only the parents in the branches that it took.
                let own = Some(Vec::from_iter(parents.into_iter().filter(is_named))).filter(|it| !it.is_empty());
                own.unwrap_or_else(|| (0..all.len()).filter(is_named).collect())
            }
            Named::AnyParent => parents,
        };
        found.into_iter().map(|index| self.read(index)).reduce(|mut all, other| {
            all.append(&other);
            all.in_any_order()
        })
    }

    fn read(&self, index: usize) -> Relation {
        let mut all = self.all.borrow_mut();
        all[self.current.get()].reads.insert(index);
        all[index].relation(index)
    }
}

impl Tables for Tracing<'_, '_> {
    fn find(&self, name: &[&str]) -> Option<Relation> {
        let own_database = self.all.borrow()[self.current.get()].subject.address[0].clone();
        // A name without its schema could be in any on the search path.
        let address = match *name {
            [schema, table] => [&own_database, schema, table],
            [database, schema, table] => [database, schema, table],
            _ => return None,
        };
        let [database, schema, table] = address.map(folded);
        let mut found = self.by_name.borrow().get(&[schema, table]).cloned().unwrap_or_default();
        found.retain(|&index| folded(&self.all.borrow()[index].subject.address[0]) == database);
        if found.len() > 1 {
            let parents = self.parents(self.current.get());
            found.retain(|index| parents.contains(index));
            found.first()?;
        }
        match found[..] {
            [] => Some(self.read(self.add(self.place.subject(Vec::new(), address.map(String::from))))),
            [index] => Some(self.read(index)),
            _ => None,
        }
    }

    fn inlined(&self, name: &str) -> Option<Relation> {
        let name = name.strip_prefix(EPHEMERAL_PREFIX)?;
        let is_named = |index: &usize| {
            let node = self.all.borrow()[*index].subject.maker().filter(|node| node.is_ephemeral());
            node.is_some_and(|node| [node.alias(), &node.name].contains(&name))
        };
        Some(match BTreeSet::from_iter(self.parents(self.current.get()).into_iter().filter(is_named)) {
            named if named.len() == 1 => self.read(*named.first()?),
            _ => Relation::unknown(format!("it reads the ephemeral model `{name}` without `ref`")),
        })
    }

    fn unseen(&self, alias: &str) -> Flow {
        self.unseen_where(|reach| matches!(reach, Variation::Items(aliases) if aliases.contains(&alias.to_lowercase())))
    }

    fn trusts(&self, function: &str) -> bool {
        let name = Name::new(function.rsplit('.').next().unwrap_or_default());
        self.project
            .settings
            .functions
            .iter()
            .any(|pattern| pattern.matches(&name) || pattern.matches(&Name::new(function)))
    }
}
